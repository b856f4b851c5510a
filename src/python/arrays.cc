// This uses NumPy's C interface, because nanobind's ndarray alone would take the two microseconds that a
// whole call may add.
#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

namespace rq::python {
namespace {

nb::object checked(PyObject* created) {
  if (created == nullptr) throw nb::python_error();
  return nb::steal(created);
}

PyArrayObject* as_numpy(const nb::object& array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// NumPy has no bfloat16 of its own. The package that adds one is imported only for a model that needs it.
int bfloat16_type_number() {
  try {
    const nb::object type = nb::module_::import_("ml_dtypes").attr("bfloat16");
    return nb::cast<int>(nb::module_::import_("numpy").attr("dtype")(type).attr("num"));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    fail("a bfloat16 input or output needs the package ml_dtypes; install it with pip");
  }
}

int type_number(DType dtype) {
  switch (dtype) {
    using enum DType;
    case boolean: return NPY_BOOL;
    case i4:
    case i8: return NPY_INT8;
    case u4:
    case u8: return NPY_UINT8;
    case i16: return NPY_INT16;
    case u16: return NPY_UINT16;
    case i32: return NPY_INT32;
    case u32: return NPY_UINT32;
    case i64: return NPY_INT64;
    case u64: return NPY_UINT64;
    case f16: return NPY_FLOAT16;
    case bf16: return bfloat16_type_number();
    case f32: return NPY_FLOAT32;
    case f64: return NPY_FLOAT64;
    case unknown: break;
  }
  return NPY_NOTYPE;
}

DType dtype_of_array(const nb::object& array) {
  using enum DType;
  const int number = PyArray_TYPE(as_numpy(array));
  if (number == NPY_LONGLONG) return i64;
  if (number == NPY_ULONGLONG) return u64;
  for (const DType dtype : {i8, u8, f32, i16, u16, i32, u32, i64, u64, f16, f64, boolean}) {
    if (type_number(dtype) == number) return dtype;
  }
  if (nb::str(array.attr("dtype").attr("name")).equal(nb::str("bfloat16"))) return bf16;
  fail("expected an array of integers or floats, found one of {}", nb::repr(array.attr("dtype")).c_str());
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

InputArray dense_array(nb::handle source) {
  const bool ready =
      PyArray_Check(source.ptr()) && PyArray_ISCARRAY_RO(reinterpret_cast<PyArrayObject*>(source.ptr()));
  InputArray dense{ready ? nb::borrow(source)
                         : checked(PyArray_FROM_OF(source.ptr(), NPY_ARRAY_IN_ARRAY | NPY_ARRAY_NOTSWAPPED)),
                   {}};
  PyArrayObject* array = as_numpy(dense.array);
  dense.input.dtype = dtype_of_array(dense.array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
    dense.input.extents.push_back(PyArray_DIM(array, axis));
  dense.input.data = PyArray_DATA(array);
  return dense;
}

Tensor tensor_over(const Type& type, const void* data) {
  const std::span bytes(static_cast<const std::byte*>(data), static_cast<size_t>(type.byte_count()));
  return {type, Bytes(bytes, nullptr)};
}

OutputArray new_array(const Type& type) {
  std::array<npy_intp, limits::rank> dims{};
  for (int axis = 0; axis < type.shape.rank(); ++axis)
    dims[static_cast<size_t>(axis)] = type.shape[axis].extent();
  nb::object array = checked(PyArray_SimpleNew(type.shape.rank(), dims.data(), type_number(type.dtype)));
  void* data = PyArray_DATA(as_numpy(array));
  return {std::move(array), data};
}

nb::object dtype_of(DType dtype) {
  if (dtype == DType::unknown) return nb::none();
  return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type_number(dtype))));
}

}  // namespace rq::python
