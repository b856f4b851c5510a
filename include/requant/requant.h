/* requant's C interface: load a quantized ONNX or TFLite model, and run it on your own buffers.
 *
 * A model is immutable, and any number of threads may share one. A context holds the working memory of a run,
 * and serves one thread at a time. No call depends on the thread's rounding mode, flush-to-zero or
 * floating-point traps, or changes them. Nothing here is ever removed or changed; later versions only add. */
#ifndef REQUANT_REQUANT_H
#define REQUANT_REQUANT_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(REQUANT_BUILDING_DLL)
#define REQUANT_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define REQUANT_API __attribute__((visibility("default")))
#else
#define REQUANT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct requant_model requant_model;
typedef struct requant_context requant_context;

/* Later versions may add statuses. Any but REQUANT_OK is a failure. */
typedef enum requant_status {
  REQUANT_OK = 0,
  REQUANT_FAILED = 1, /* A bad model, input or argument. */
  REQUANT_OUT_OF_MEMORY = 2,
  REQUANT_OUTPUT_TOO_SMALL = 3 /* requant_context_output gives the sizes that are needed. */
} requant_status;

/* Numbered as in ONNX. A boolean or a 4-bit value takes one byte, and must lie in its range. Later versions
 * may add types. */
typedef enum requant_type {
  REQUANT_UNKNOWN = 0,
  REQUANT_FLOAT32 = 1,
  REQUANT_UINT8 = 2,
  REQUANT_INT8 = 3,
  REQUANT_UINT16 = 4,
  REQUANT_INT16 = 5,
  REQUANT_INT32 = 6,
  REQUANT_INT64 = 7,
  REQUANT_BOOL = 9,
  REQUANT_FLOAT16 = 10,
  REQUANT_FLOAT64 = 11,
  REQUANT_UINT32 = 12,
  REQUANT_UINT64 = 13,
  REQUANT_BFLOAT16 = 16,
  REQUANT_UINT4 = 21,
  REQUANT_INT4 = 22
} requant_type;

/* Start from REQUANT_OPTIONS_INIT, which sets `size` so that later versions can add fields. */
typedef struct requant_options {
  size_t size;
  int threads;         /* For each context. The default is 1, and 0 is one for each core. */
  const char* backend; /* "cpu" (also NULL), "reference", "openvino[:DEVICE]" or "nnapi[:DEVICE]". */
  const char* isa;     /* "scalar", "avx2", ...; NULL is this processor's best. */
  /* The next three are for openvino and nnapi. */
  int64_t min_partition_macs;         /* A smaller region stays on cpu. -1 is the back end's default. */
  int no_fallback;                    /* If not 0, a node that would stay on cpu is a failure. */
  const char* const* backend_options; /* NULL, or "KEY=VALUE" strings and then NULL. */
  /* If not 0, a model's files are mapped rather than copied, which saves memory with a very large one. They
   * must then stay as they are while the model lives. */
  int map_file;
  const char* signature; /* The entry point of a TFLite model. NULL is its first subgraph. */
  /* The rest is for language models. If `kv_cache` is not 0, each context keeps the `past` inputs and
   * `present` outputs itself, and they are not among the model's. */
  int kv_cache;
  int64_t kv_capacity; /* In tokens. */
  const char* const*
      kv_pairs;         /* NULL for the usual names, or an input, its output, and so on, and then NULL. */
  int last_logits;      /* If not 0, the logits are those of the last position alone. */
  int int8_activations; /* If not 0, quantized weights meet activations that are rounded to 8 bits. */
} requant_options;

#define REQUANT_OPTIONS_INIT \
  {sizeof(requant_options), 1, NULL, NULL, -1, 0, NULL, 0, NULL, 0, 4096, NULL, 0, 0}

/* An input or output. The library owns these, and later versions may add fields at the end. */
typedef struct requant_tensor_info {
  const char* name;
  requant_type type;
  int rank;             /* -1 if the inputs decide it. */
  const int64_t* shape; /* -1 for a dimension that the inputs decide. */
  int64_t bytes;        /* -1 if the inputs decide it. */
  /* real = scale * (stored - zero point). Plain numbers have no pair; several pairs run along `axis`. */
  size_t scale_count;
  const float* scales;
  const int32_t* zero_points;
  int axis;
  /* If not 0, the pairs form a tensor of this one's shape, but with one entry for each so many positions on
   * `axis`. */
  int64_t block_size;
  /* Like `shape`, but also -1 where that holds only the default of a TFLite file. A run may then give an
   * input another extent, and the outputs follow. */
  const int64_t* shape_signature;
  const char* signature_name; /* What the TFLite signature calls it, or NULL. */
} requant_tensor_info;

/* What a file says about itself. Text that it does not give is empty, and TFLite gives only a description.
 * The library owns this struct and the next, and later versions may add fields at the end. */
typedef struct requant_metadata {
  const char* description;
  const char* producer;
  const char* producer_version;
  const char* domain;
  int has_version;
  int64_t version;
  const char* graph_name;
  const char* graph_description;
} requant_metadata;

/* One of ONNX's metadata_props, or a named buffer of a TFLite file. No zero byte is added to the value. */
typedef struct requant_metadata_entry {
  const char* name;
  const void* value;
  size_t bytes;
} requant_metadata_entry;

/* Dense row-major data, aligned for its type. A run never writes to it. This struct and the next are passed
 * in arrays, so they never grow. */
typedef struct requant_input {
  requant_type type;
  const void* data;
  size_t bytes;
  const int64_t* shape; /* NULL for the model's own, if that has no -1. */
  int rank;
} requant_input;

/* Room for an output, aligned for its type. It must not overlap an input or another output. */
typedef struct requant_output {
  void* data;
  size_t bytes;
} requant_output;

/* Such as "0.1.0". */
REQUANT_API const char* requant_version(void);

/* Why the calling thread's latest failure happened. Valid until that thread's next failure. */
REQUANT_API const char* requant_last_error(void);

/* The format is recognised by content. `options` may be NULL. On failure `*model` is set to NULL.
 * The file or the memory is copied, and may change afterwards. */
REQUANT_API requant_status requant_model_load_file(const char* path, const requant_options* options,
                                                   requant_model** model);
REQUANT_API requant_status requant_model_load_memory(const void* data, size_t bytes,
                                                     const requant_options* options, requant_model** model);
/* Takes NULL too. The model's contexts stay usable. */
REQUANT_API void requant_model_free(requant_model* model);

REQUANT_API size_t requant_model_input_count(const requant_model* model);
REQUANT_API size_t requant_model_output_count(const requant_model* model);
/* NULL past the end. Valid until the model is freed. */
REQUANT_API const requant_tensor_info* requant_model_input(const requant_model* model, size_t index);
REQUANT_API const requant_tensor_info* requant_model_output(const requant_model* model, size_t index);

/* The index of the input or output that its tensor or its signature calls `name`, or -1. */
REQUANT_API int64_t requant_model_input_index(const requant_model* model, const char* name);
REQUANT_API int64_t requant_model_output_index(const requant_model* model, const char* name);

/* All three are valid until the model is freed, and the last two are NULL past the end. */
REQUANT_API const requant_metadata* requant_model_metadata(const requant_model* model);
REQUANT_API const requant_metadata_entry* requant_model_metadata_entry(const requant_model* model,
                                                                       size_t index);
REQUANT_API const char* requant_model_signature_name(const requant_model* model, size_t index);

/* One of a TFLite model's signatures, as a model to be freed like any other. Each is loaded only once, and
 * shares the file with the others. On failure `*signature` is set to NULL. */
REQUANT_API requant_status requant_model_signature(const requant_model* model, const char* name,
                                                   requant_model** signature);

/* A sentence that the model's user should see, such as which nodes stay on cpu. NULL past the end. A run with
 * new shapes may add more. Valid until the model is freed. */
REQUANT_API const char* requant_model_warning(const requant_model* model, size_t index);

/* On failure `*context` is set to NULL. */
REQUANT_API requant_status requant_context_create(const requant_model* model, requant_context** context);
/* Takes NULL too. */
REQUANT_API void requant_context_free(requant_context* context);

/* From now on the context runs this signature of its model, on the same state. If that fails, it runs the one
 * that it ran before. Only the first choice of a signature allocates. */
REQUANT_API requant_status requant_context_choose_signature(requant_context* context, const char* name);

/* Takes one entry for each input and output, in the model's order. A run with the same shapes as the one
 * before allocates nothing, with the exceptions in the manual. If an output does not fit, none is written. */
REQUANT_API requant_status requant_context_run(requant_context* context, const requant_input* inputs,
                                               size_t input_count, const requant_output* outputs,
                                               size_t output_count);

/* An output with the shape that the latest run gave it, or would have, had it fitted. NULL past the end.
 * Valid until the next run. */
REQUANT_API const requant_tensor_info* requant_context_output(const requant_context* context, size_t index);

/* Returns the state of a recurrent or streaming model to that of a new context. Each context has its own,
 * which every successful run advances and a failed one leaves as it was. For other models this changes
 * nothing. */
REQUANT_API requant_status requant_context_reset(requant_context* context);

/* How many tokens the context's cache holds, and cutting it back to its first so many. A reset empties it. */
REQUANT_API int64_t requant_context_cached_tokens(const requant_context* context);
REQUANT_API requant_status requant_context_rewind(requant_context* context, int64_t tokens);

#ifdef __cplusplus
}
#endif

#endif
