// How the files of this folder become part of a generated file.
//
// A file is cut at the blank lines between its declarations, and `#if` keeps what it encloses together. A
// piece is emitted only if the model needs a name that it defines. Such names start with rq_ or RQ_, are
// unique in the folder, and are defined on a line that is not indented.
//
// A capital letter between the underscores of a name is a placeholder. Asking for rq_lookup_i8_i16 emits
// rq_lookup_X_Y with X as int8_t and Y as int16_t, and with _X as _i8 in every name within it. A piece with
// fewer placeholders is preferred, so rq_unpack_i8 specializes rq_unpack_W.
//
// The stand-ins below define no such name, so they are never emitted. They let each file be compiled and
// linted as it is. So does any piece whose comment starts with "Stand-in".
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int8_t X;   // The input.
typedef int8_t Y;   // The result.
typedef int8_t A;   // The first of two operands.
typedef int8_t B;   // The second.
typedef int8_t T;   // Any element.
typedef int32_t S;  // A sum.
// W is a format of weights, R a rounding rule, and F any other choice of function.
