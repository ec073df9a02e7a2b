// Plait's C API: load a compiled module, bind its devices, and call its functions. C99 or C++.
//
// Unless a function says otherwise:
//
// Errors     A function that returns plait_error* returns NULL on success. On failure the caller
//            owns the error, and output parameters are unchanged. Nothing aborts or throws.
// Ownership  Arguments are borrowed for the call. A handle that comes back belongs to the caller,
//            who releases it once; releasing NULL does nothing. Objects keep alive what they need,
//            so handles may be released in any order, also while work is pending.
// Threads    Any function may be called from any thread, also on one handle from several at once.
//            There is no global state. Callbacks run on any thread, and must not block on Plait.
// Fork       A child may use the modules and parameters that it inherits, and finished tensors in
//            host memory. Any other inherited handle fails with PLAIT_UNSUPPORTED, and releasing an
//            inherited handle does nothing. The child may make contexts of its own.
// NULL       A pointer must not be NULL unless it is called optional, or is a list of no items. A
//            function that can fail then fails with PLAIT_INVALID_ARGUMENT.
// Structs    One that starts with `struct_size` may grow. Zero it and set that field to its sizeof;
//            zero is the default of every other field. An older library fails with
//            PLAIT_UNSUPPORTED if a field that it lacks is set. A struct named *_info is made by
//            the library, is read-only, and may also grow at its end: pass on its address, not a
//            copy.
// Enums      A later release may add values to any of them.
#ifndef PLAIT_PLAIT_H_
#define PLAIT_PLAIT_H_

// NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C.

#include <stddef.h>
#include <stdint.h>

#define PLAIT_API __attribute__((visibility("default")))
#define PLAIT_MAY_FAIL PLAIT_API __attribute__((warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct plait_error plait_error;
typedef struct plait_module plait_module;
typedef struct plait_parameters plait_parameters;
typedef struct plait_context plait_context;
typedef struct plait_tensor plait_tensor;
typedef struct plait_semaphore plait_semaphore;
typedef struct plait_cuda_stream plait_cuda_stream;
typedef struct plait_cancel_token plait_cancel_token;
typedef struct plait_host_call plait_host_call;

// Tells the caller that the library has finished with memory that it was lent.
typedef void (*plait_release_callback)(void* user_data);

// A timeout that never expires.
#define PLAIT_FOREVER INT64_MAX

// In place of a logical device's index: the process's ordinary memory.
#define PLAIT_HOST (-1)

// The library's version, such as "0.1.0". A static string.
PLAIT_API const char* plait_version(void);

// ---- Errors -------------------------------------------------------------------------------------

typedef enum plait_code {
  PLAIT_OK = 0,
  PLAIT_INVALID_ARGUMENT = 1,    // The caller's input is wrong.
  PLAIT_NOT_FOUND = 2,           // A file, function or device does not exist.
  PLAIT_UNSUPPORTED = 3,         // Valid, but beyond this build or this machine.
  PLAIT_DATA_LOSS = 4,           // A file is damaged, or a context's state has been lost.
  PLAIT_RESOURCE_EXHAUSTED = 5,  // Memory, a budget or a stated limit ran out.
  PLAIT_DEADLINE_EXCEEDED = 6,
  PLAIT_CANCELLED = 7,
  PLAIT_FAILED_CHECK = 8,  // The running program found a bad index or shape.
  PLAIT_DEVICE_FAILURE = 9,
  PLAIT_INTERNAL = 10  // A bug in Plait.
} plait_code;

// An error with a copy of `message`, for a host function to return. Never NULL.
PLAIT_MAY_FAIL plait_error* plait_error_create(plait_code code, const char* message);
// PLAIT_OK for NULL.
PLAIT_API plait_code plait_error_code(const plait_error* error);
// One line for people to read, valid until the error is released. "" for NULL.
PLAIT_API const char* plait_error_message(const plait_error* error);
PLAIT_API void plait_error_release(plait_error* error);

// ---- Drivers and devices ------------------------------------------------------------------------

typedef struct plait_device_info {
  const char* name;         // In a context, the logical device's name. Otherwise "".
  const char* spec;         // Text that selects this device, such as "cpu:0,threads=2".
  const char* description;  // For people, such as the processor's model.
  size_t queues;
  // These two are known only in a machine's list, and are 0 in a context.
  int64_t memory_bytes;
  int software;  // Whether it imitates a GPU on the CPU, as Mesa's lavapipe does.
} plait_device_info;

typedef struct plait_driver_info {
  const char* kind;         // "cpu", "vulkan" or "cuda".
  const char* unavailable;  // Why it has no devices on this machine, or "".
  size_t device_count;
  const plait_device_info* const* devices;
} plait_driver_info;

typedef struct plait_machine_info {
  size_t driver_count;
  const plait_driver_info* const* drivers;
} plait_machine_info;

// Lists the drivers in this build and the devices that each finds. The caller releases the list,
// and with it all that it points to. Fails only for lack of memory.
PLAIT_MAY_FAIL plait_error* plait_machine_query(const plait_machine_info** machine);
PLAIT_API void plait_machine_release(const plait_machine_info* machine);

// ---- Modules ------------------------------------------------------------------------------------

// The codes are ONNX's. A PLAIT_BOOL element is one byte. So is each one from PLAIT_F8E4M3FN on: a
// narrower element lies in the low bits, and the others are ignored.
typedef enum plait_element_type {
  PLAIT_F32 = 1,
  PLAIT_U8 = 2,
  PLAIT_I8 = 3,
  PLAIT_U16 = 4,
  PLAIT_I16 = 5,
  PLAIT_I32 = 6,
  PLAIT_I64 = 7,
  PLAIT_BOOL = 9,
  PLAIT_F16 = 10,
  PLAIT_F64 = 11,
  PLAIT_U32 = 12,
  PLAIT_U64 = 13,
  PLAIT_BF16 = 16,
  PLAIT_F8E4M3FN = 17,
  PLAIT_F8E4M3FNUZ = 18,
  PLAIT_F8E5M2 = 19,
  PLAIT_F8E5M2FNUZ = 20,
  PLAIT_U4 = 21,
  PLAIT_I4 = 22,
  PLAIT_F4E2M1FN = 23,
  PLAIT_F8E8M0FNU = 24,
  PLAIT_U2 = 25,
  PLAIT_I2 = 26,
  PLAIT_F6E2M3FN = 27,
  PLAIT_F6E3M2FN = 28
} plait_element_type;

// A symbolic dimension. Within a call, all the input dimensions that name it must be equal.
typedef struct plait_symbol_info {
  const char* name;
  int64_t min;      // Inclusive.
  int64_t max;      // Inclusive; INT64_MAX if unbounded.
  int64_t typical;  // What the compiler tuned for. It affects only speed.
} plait_symbol_info;

typedef struct plait_dimension_info {
  int64_t extent;                   // -1 if it is dynamic.
  const plait_symbol_info* symbol;  // NULL if it is static, or computed by the function.
  const char* formula;              // How a computed extent reads, such as "2*batch", or "".
} plait_dimension_info;

// An input or an output.
typedef struct plait_tensor_info {
  const char* name;
  plait_element_type element_type;
  size_t rank;
  const plait_dimension_info* const* dimensions;
  // If this input's elements are used as indices, the smallest extent that they index. Otherwise 0.
  int64_t index_limit;
  // Unless 0, the function works in this input's memory: in a copy, unless the input is donated.
  int64_t consumed;
} plait_tensor_info;

typedef struct plait_function_info {
  const char* name;
  size_t input_count;
  const plait_tensor_info* const* inputs;
  size_t output_count;
  const plait_tensor_info* const* outputs;
  size_t symbol_count;
  const plait_symbol_info* const* symbols;
} plait_function_info;

// A weight that is not in the module, and that a parameter file must supply.
typedef struct plait_parameter_info {
  const char* scope;  // May be "".
  const char* name;
  plait_element_type element_type;
  size_t rank;
  const int64_t* shape;
} plait_parameter_info;

// A tensor that each context keeps from call to call. Together they are its state.
typedef struct plait_global_info {
  const char* name;
  plait_element_type element_type;
  size_t rank;
  const int64_t* shape;  // Of its initial value. The extents may change.
} plait_global_info;

typedef struct plait_module_info {
  size_t function_count;
  const plait_function_info* const* functions;
  size_t device_count;
  const char* const* device_specs;  // The logical devices, as they were declared when compiling.
  size_t parameter_count;
  const plait_parameter_info* const* parameters;
  size_t import_count;
  const plait_function_info* const* imports;  // What other modules or the application must supply.
  size_t global_count;
  const plait_global_info* const* globals;
  const void* data;  // The bytes that it was loaded from, from which it can be loaded again.
  size_t size;
} plait_module_info;

typedef struct plait_module_options {
  size_t struct_size;
  // The file to map. It must not be changed in place while the module lives. With `data`, only a
  // name for messages, and optional.
  const char* path;
  // A module in memory, aligned to 16 bytes. It is not copied, and must stay unchanged until
  // `release` (optional) is called. If loading fails, `release` is never called.
  const void* data;
  size_t size;
  plait_release_callback release;
  void* user_data;
  // Unless 0, the weights are checked for damage too, which reads them all.
  int64_t verify_weights;
  const char* name;  // Optional: what messages call it, instead of `path`.
} plait_module_options;

// Loads a module, checking its bytecode and the checksums of all but its weights. A module holds
// native code: trust it as you would a shared library. Fails with PLAIT_NOT_FOUND,
// PLAIT_INVALID_ARGUMENT (not a module), PLAIT_DATA_LOSS (truncated or damaged) or
// PLAIT_UNSUPPORTED (a newer format).
PLAIT_MAY_FAIL plait_error* plait_module_load(const plait_module_options* options,
                                              plait_module** module);
PLAIT_API void plait_module_release(plait_module* module);

// The description, and all that it points to, is valid while the caller holds the module or a
// context made from it. NULL for NULL.
PLAIT_API const plait_module_info* plait_module_describe(const plait_module* module);

// Finds one of the described functions. A NULL name means the only function, or else "main". Fails
// with PLAIT_NOT_FOUND, listing the functions that there are.
PLAIT_MAY_FAIL plait_error* plait_module_find_function(const plait_module* module, const char* name,
                                                       const plait_function_info** function);

// ---- Parameter files ----------------------------------------------------------------------------

typedef struct plait_parameters_options {
  size_t struct_size;
  // The scope whose parameters it supplies. NULL means "".
  const char* scope;
  // These are as in plait_module_options, but `data` may have any alignment.
  const char* path;
  const void* data;
  size_t size;
  plait_release_callback release;
  void* user_data;
} plait_parameters_options;

// Maps a safetensors file, for any number of contexts of any modules, and checks its header. The
// file need not be trusted. Fails with PLAIT_NOT_FOUND, PLAIT_INVALID_ARGUMENT (another kind of
// file) or PLAIT_DATA_LOSS (truncated or damaged).
PLAIT_MAY_FAIL plait_error* plait_parameters_load(const plait_parameters_options* options,
                                                  plait_parameters** parameters);
PLAIT_API void plait_parameters_release(plait_parameters* parameters);

// ---- Host functions -----------------------------------------------------------------------------

struct plait_tensor_view;

// A function that the application supplies, for modules to import.
typedef struct plait_host_function {
  size_t struct_size;
  const char* name;
  const char* signature;  // Such as "(?x4xf32, i64) -> (?xf32)". Both strings are copied.
  // Gets inputs that fit the signature, and that are valid until it returns. It gives each result
  // with plait_host_call_result and returns NULL, or else returns an error, which the library
  // releases and fails the call with. A context runs one host function at a time. It may block,
  // though not on Plait, and a call that times out or is cancelled ends only once it has returned.
  plait_error* (*call)(void* user_data, plait_host_call* call, size_t input_count,
                       const struct plait_tensor_view* const* inputs);
  // Optional. Called once nothing can use `user_data`, but never if making the context fails.
  plait_release_callback release;
  void* user_data;
} plait_host_function;

// These two are for a host function, while it runs. The first allocates result `index`, with the
// signature's element type and rank, for the function to fill. It fails with
// PLAIT_INVALID_ARGUMENT if `shape` does not fit the signature.
PLAIT_MAY_FAIL plait_error* plait_host_call_result(plait_host_call* call, size_t index,
                                                   const int64_t* shape, void** data);
// Returns an error if the call has timed out or been cancelled, so that the function can give up.
PLAIT_MAY_FAIL plait_error* plait_host_call_poll(plait_host_call* call);

// ---- Contexts -----------------------------------------------------------------------------------

// One dispatch that has run.
typedef struct plait_dispatch_info {
  size_t device;  // The index of the logical device.
  size_t queue;
  const char* label;  // The source operations that it stands for.
  int64_t start_ns;   // On CLOCK_MONOTONIC.
  int64_t end_ns;
  uint64_t operation;  // The id of the operation that it is part of.
  int64_t thread;      // The system's id of the thread that led it or, on a GPU, saw it end.
  // What the compiler expected of all that operation's dispatches with this label, or 0.
  int64_t predicted_ns;
} plait_dispatch_info;

// In place of a queue's index: a copy that has come from another rank.
#define PLAIT_NETWORK_QUEUE 64
// Likewise: a device's part in a collective, which is reported as a copy from itself to itself.
#define PLAIT_COLLECTIVE_QUEUE 65

// One queue operation that has succeeded: a run of dispatches, or a copy.
typedef struct plait_operation_info {
  uint64_t id;    // Unique in a context. In one process, from 1 up in the order of submission.
  int64_t step;   // As plait-dump-module numbers those of its function. -1 while loading.
  size_t device;  // These three are as for a dispatch.
  size_t queue;
  int64_t thread;
  size_t wait_count;
  const uint64_t* waits;  // The ids of the operations that it waited for, 1,024 at most.
  int64_t submit_ns;
  int64_t start_ns;
  int64_t end_ns;
  int64_t signal_ns;
  int64_t predicted_ns;  // At typical dimensions, or 0.
  int64_t bytes;         // 0 unless it is a copy, which the rest describe.
  const char* label;     // The value that it moves, or "".
  int64_t source;        // Logical devices, or -1 for the host.
  int64_t target;
} plait_operation_info;

typedef enum plait_log_level {
  PLAIT_LOG_ERROR = 1,    // A call that does not block has failed.
  PLAIT_LOG_WARNING = 2,  // A call has made a copy that a donation or a destination was to save.
  PLAIT_LOG_INFO = 3      // What a device was bound to.
} plait_log_level;

// The processes that make a context together.
typedef enum plait_ranks {
  PLAIT_ONE_PROCESS = 0,
  // Those of `mpi_communicator`. The application has started MPI, with MPI_THREAD_MULTIPLE.
  PLAIT_MPI_COMMUNICATOR = 1,
  // Those of MPI_COMM_WORLD. If MPI has not been started, Plait starts it, and ends it at exit.
  PLAIT_MPI_WORLD = 2
} plait_ranks;

typedef struct plait_context_options {
  size_t struct_size;
  // Either no specs, to bind what the module declares, or one for each logical device, in order:
  // "KIND[+KIND...][:INDEX][,key=value...]". Keys given here override those stored in the module.
  size_t device_count;
  const char* const* device_specs;
  // Optional. Called for each dispatch, before any fence that covers it is reached, and from
  // several threads at once. `dispatch` is valid until it returns.
  void (*on_dispatch)(void* user_data, const plait_dispatch_info* dispatch);
  // For `on_dispatch`, `on_operation` and `on_log`. It must stay valid until the context has been
  // released and its work has ended.
  void* user_data;
  // Each of the module's parameters must be in just one of the files that have its scope. Contexts
  // that are given the same module and the same handles share their weights in host memory.
  size_t parameter_file_count;
  plait_parameters* const* parameter_files;
  // Optional. Like `on_dispatch`, and called after it has been for the operation's dispatches.
  void (*on_operation)(void* user_data, const plait_operation_info* operation);
  // Each import of a module must be just one of the host functions or of the functions of the
  // dependencies before it. The context's module comes after them all. Logical devices that have
  // the same name and a kind in common are one. The dependencies' others follow the module's own.
  size_t dependency_count;
  plait_module* const* dependencies;
  size_t host_function_count;
  const plait_host_function* const* host_functions;
  // For random operators; its low 60 bits count. Contexts with one seed give the same values to the
  // same calls, made one after another, on any devices.
  uint64_t seed;
  // Optional. Gets one line, which is valid until it returns, and may be called from several
  // threads at once. The library itself prints nothing.
  void (*on_log)(void* user_data, plait_log_level level, const char* message);
  // If positive, the context records about this many dispatches and operations at most, for
  // plait_context_write_trace. Recording takes time, and allocates.
  int64_t trace_limit;
  // A plait_ranks. With MPI, each rank makes a context from the same modules, and binds only its
  // own equal run of the logical devices. Rank 0 then makes the calls, hears of all ranks'
  // dispatches and operations, and gives the seed. The others call plait_context_serve. A call that
  // fails on any rank fails alone, with that cause and its rank. A rank that is lost ends the job:
  // all calls fail from then on.
  int64_t ranks;
  int64_t mpi_communicator;  // From MPI_Comm_c2f. Plait uses a duplicate of it.
  // The job fails if a rank gives no sign of life for this long, in a call or not. Default: 30 s.
  int64_t rank_timeout_ns;
  // Optional. Cancelling it while weights are being copied or packed makes plait_context_create
  // fail with PLAIT_CANCELLED. It has no hold on the context after that.
  plait_cancel_token* cancel_token;
} plait_context_options;

// Binds a module's logical devices to physical ones, and places its code and weights on them.
// `options` may be NULL. Of a list of kinds, the first is bound that is present and that the module
// has code for. There is no other fallback: fails with PLAIT_NOT_FOUND for an absent device or
// import, PLAIT_UNSUPPORTED for one that cannot run the module's code, PLAIT_INVALID_ARGUMENT for a
// bad spec or count, or for parameters that are missing or do not fit, which it lists, and
// PLAIT_RESOURCE_EXHAUSTED if there is no room for the weights.
PLAIT_MAY_FAIL plait_error* plait_context_create(plait_module* module,
                                                 const plait_context_options* options,
                                                 plait_context** context);
// Calls that are pending still complete, and results stay readable.
PLAIT_API void plait_context_release(plait_context* context);

// This process's rank among those that made the context. 0 if it is alone, and for NULL.
PLAIT_API int64_t plait_context_rank(const plait_context* context);
// For every rank but 0, on one thread: does its part of each call that rank 0 makes. Returns NULL
// once rank 0 has released its context or finalized MPI, and the cause if the job fails. Releasing
// the context before that fails the job.
PLAIT_MAY_FAIL plait_error* plait_context_serve(plait_context* context);

// What logical device `index` was bound to, or NULL past the last. Valid while the context is held.
PLAIT_API const plait_device_info* plait_context_device(const plait_context* context, size_t index);
// The most of that device's memory that has been in use at once, as its budget counts it: not what
// it reads in place from the host. 0 past the last device.
PLAIT_API int64_t plait_context_peak_bytes(const plait_context* context, size_t index);

// Writes the work that has ended since the context was made, or since the last time, to a file in
// Chrome's trace format, and forgets it. With a NULL path, it only forgets. The file appears whole
// or not at all. Fails with PLAIT_INVALID_ARGUMENT if the context has no `trace_limit`, and with
// the system's reason if the file cannot be written.
PLAIT_MAY_FAIL plait_error* plait_context_write_trace(plait_context* context, const char* path);

// Gives the globals of the context's modules their initial values, which also makes good a loss of
// state. It does not block, and takes effect after the calls that are using the state or are in
// line for it. Fails only for lack of memory.
PLAIT_MAY_FAIL plait_error* plait_context_reset_state(plait_context* context);
// Blocks until the calls that are in line for the state have ended, and gives a copy of a global of
// one of the context's modules, on the device that holds it. Fails with PLAIT_DATA_LOSS if the
// state has been lost, and with PLAIT_INVALID_ARGUMENT for a global of another module.
PLAIT_MAY_FAIL plait_error* plait_context_read_state(plait_context* context,
                                                     const plait_global_info* global,
                                                     plait_tensor** tensor);
// Blocks until `tensor` is computed and copied, and makes the copy that global's value after the
// calls that are in line. It does not make good a loss of state. Fails as plait_tensor_copy does,
// and with PLAIT_INVALID_ARGUMENT for another element type or rank. Calls check the extents.
PLAIT_MAY_FAIL plait_error* plait_context_write_state(plait_context* context,
                                                      const plait_global_info* global,
                                                      plait_tensor* tensor);

// ---- Semaphores and fences ----------------------------------------------------------------------

// A timeline semaphore is a counter that only rises, until it fails, for good. A timepoint is
// reached when its semaphore is at least at its value.
typedef struct plait_timepoint {
  plait_semaphore* semaphore;
  uint64_t value;
} plait_timepoint;

// A set of timepoints, reached when all of them are. It is a plain value that borrows its array for
// the call that takes it. A zeroed fence is empty, and so has been reached.
typedef struct plait_fence {
  size_t count;
  const plait_timepoint* timepoints;
} plait_fence;

// A semaphore belongs to no context, and can order the work of several. Fails only for lack of
// memory.
PLAIT_MAY_FAIL plait_error* plait_semaphore_create(uint64_t value, plait_semaphore** semaphore);
// Work that waits for a value that nothing is left to signal fails with PLAIT_CANCELLED.
PLAIT_API void plait_semaphore_release(plait_semaphore* semaphore);

// Gives the current value. If the semaphore has failed, returns the cause.
PLAIT_MAY_FAIL plait_error* plait_semaphore_query(plait_semaphore* semaphore, uint64_t* value);
// Raises the value, and releases what waited for it, some of which may run on this thread. Fails
// with PLAIT_INVALID_ARGUMENT unless `value` is above the current one.
PLAIT_MAY_FAIL plait_error* plait_semaphore_signal(plait_semaphore* semaphore, uint64_t value);
// Fails the semaphore, and all work that waits for it, with a copy of `message`. The first cause
// stays. PLAIT_INVALID_ARGUMENT if `code` is not that of an error.
PLAIT_MAY_FAIL plait_error* plait_semaphore_fail(plait_semaphore* semaphore, plait_code code,
                                                 const char* message);

// Blocks until the fence is reached. Returns the cause if it fails, and PLAIT_DEADLINE_EXCEEDED
// after `timeout_ns`, which harms nothing. A timeout of 0 polls.
PLAIT_MAY_FAIL plait_error* plait_fence_wait(plait_fence fence, int64_t timeout_ns);
// Calls `callback` once: with NULL when the fence is reached, or with the cause, which it only
// borrows, when that fails. It runs on the thread that brought this about, which is the caller's if
// it has happened already. It may signal, release, make calls that do not block, and read those
// results of the signalling call that are in host memory. Fails only on a bad argument or for lack
// of memory, and then never calls it.
PLAIT_MAY_FAIL plait_error* plait_fence_notify(plait_fence fence,
                                               void (*callback)(void* user_data,
                                                                const plait_error* error),
                                               void* user_data);
// Gives an eventfd for poll or epoll, which becomes readable when the fence is reached or fails;
// plait_fence_wait then says which. It is non-blocking and closes on exec. The caller closes it, at
// any time. Fails with PLAIT_RESOURCE_EXHAUSTED if the process has no descriptors left.
PLAIT_MAY_FAIL plait_error* plait_fence_descriptor(plait_fence fence, int* descriptor);

// ---- The application's CUDA streams -------------------------------------------------------------

// Makes a handle for ordering `native`, a CUstream or cudaStream_t of the primary context of CUDA
// device `card`, with fences. It belongs to no plait_context, and has one thread. `native` is used
// only within the two calls below, and must not be capturing a graph. Fails with PLAIT_NOT_FOUND if
// there is no such card.
PLAIT_MAY_FAIL plait_error* plait_cuda_stream_wrap(int card, void* native,
                                                   plait_cuda_stream** stream);
// Its waits and signals that are pending still take effect.
PLAIT_API void plait_cuda_stream_release(plait_cuda_stream* stream);
// Makes the work that is put on the stream from now on wait until `fence` is reached or fails. It
// does not block. CUDA does not know what the stream waits for, so until then the application must
// do nothing that waits for the whole card, such as cudaFree, if Plait needs that card to reach the
// fence. Fails with PLAIT_DEVICE_FAILURE if CUDA refuses.
PLAIT_MAY_FAIL plait_error* plait_cuda_stream_wait(plait_cuda_stream* stream, plait_fence fence);
// Signals `fence` once the work that is on the stream now is done. It does not block. The fence
// fails instead if the card does, or if a wait since the previous signal has. Fails as the above,
// and with PLAIT_INVALID_ARGUMENT unless it would raise each semaphore; `fence` is then untouched.
PLAIT_MAY_FAIL plait_error* plait_cuda_stream_signal(plait_cuda_stream* stream, plait_fence fence);

// ---- Tensors ------------------------------------------------------------------------------------

// Dense, row-major elements in host memory.
typedef struct plait_tensor_view {
  size_t struct_size;
  plait_element_type element_type;
  size_t rank;  // 24 at most.
  const int64_t* shape;
  const void* data;  // Aligned to the size of an element. May be NULL if there are no elements.
  size_t size;       // In bytes.
} plait_tensor_view;

// Makes a tensor of the caller's memory, for use in any context. The shape is copied; the elements
// are not, and are never written. They are read from when a call's wait fence is reached until the
// call is done, and for as long as a result that is merely this input is held. `release` (optional)
// is called when nothing refers to them any more. Fails with PLAIT_INVALID_ARGUMENT if the size or
// the alignment does not fit the type and shape, and then never calls `release`.
PLAIT_MAY_FAIL plait_error* plait_tensor_wrap(const plait_tensor_view* view,
                                              plait_release_callback release, void* user_data,
                                              plait_tensor** tensor);
// The same, but a call may write the elements if the tensor is its destination or is donated to it.
PLAIT_MAY_FAIL plait_error* plait_tensor_wrap_writable(const plait_tensor_view* view,
                                                       plait_release_callback release,
                                                       void* user_data, plait_tensor** tensor);
// Makes a writable tensor with unspecified elements on a logical device, or on PLAIT_HOST. It
// counts against the device's budget, and serves in any context. Fails with PLAIT_INVALID_ARGUMENT
// for a bad device, type or shape, and with PLAIT_RESOURCE_EXHAUSTED.
PLAIT_MAY_FAIL plait_error* plait_tensor_allocate(plait_context* context, int64_t device,
                                                  plait_element_type element_type, size_t rank,
                                                  const int64_t* shape, plait_tensor** tensor);
// The same, with the type, shape and elements of `source`, wherever that lies. Blocks until it is
// computed and copied. If the call that made it failed, returns the cause.
PLAIT_MAY_FAIL plait_error* plait_tensor_copy(plait_context* context, int64_t device,
                                              plait_tensor* source, plait_tensor** tensor);
PLAIT_API void plait_tensor_release(plait_tensor* tensor);

// Fills in all of `view` but `data`, without blocking or copying. The shape of an unfinished result
// may not be known yet; then `shape` is NULL and `size` is 0. It is valid while the tensor is held.
// Fails only on a bad argument.
PLAIT_MAY_FAIL plait_error* plait_tensor_describe(plait_tensor* tensor, plait_tensor_view* view);

// Blocks until the tensor has been computed, and fills in all of `view`, which is valid while the
// tensor is held. A tensor stays on its device, and is copied only if the host cannot reach that
// memory: once, or at each read if it has been a destination or is shared through DLPack. If the
// call that made it failed, returns the cause.
PLAIT_MAY_FAIL plait_error* plait_tensor_read(plait_tensor* tensor, plait_tensor_view* view);

// ---- DLPack -------------------------------------------------------------------------------------

// These are from <dlpack/dlpack.h>: that of version 1, and the one that came before. In a library
// that was built without that header, the four functions fail with PLAIT_UNSUPPORTED.
struct DLManagedTensorVersioned;
struct DLManagedTensor;

// Makes a tensor of the memory of `source`, which is read as by plait_tensor_wrap, and is writable
// unless it is flagged as read-only. On success the library owns `source`, and calls its deleter on
// any thread; on failure the caller still does. `context` may be NULL for host memory. For CUDA
// memory it must have a device on that card, or this fails with PLAIT_NOT_FOUND.
//
// Host memory that is strided or misaligned is copied here and now, and gives a read-only tensor.
// Such CUDA memory fails with PLAIT_UNSUPPORTED, as do other devices, types and major versions.
PLAIT_MAY_FAIL plait_error* plait_tensor_from_dlpack(plait_context* context,
                                                     struct DLManagedTensorVersioned* source,
                                                     plait_tensor** tensor);
PLAIT_MAY_FAIL plait_error* plait_tensor_from_legacy_dlpack(plait_context* context,
                                                            struct DLManagedTensor* source,
                                                            plait_tensor** tensor);

// Blocks until the tensor has been computed, and shares its memory if that is the host's or CUDA's.
// Any other is copied to the host, and flagged as copied. The result does not depend on the handle,
// and the caller calls its deleter once, on any thread. If the call that made the tensor failed,
// returns the cause.
PLAIT_MAY_FAIL plait_error* plait_tensor_to_dlpack(plait_tensor* tensor,
                                                   struct DLManagedTensorVersioned** result);
// This form has no flags, so it fails with PLAIT_UNSUPPORTED for a tensor that is read-only or
// whose elements are narrower than a byte.
PLAIT_MAY_FAIL plait_error* plait_tensor_to_legacy_dlpack(plait_tensor* tensor,
                                                          struct DLManagedTensor** result);

// ---- Calls --------------------------------------------------------------------------------------

// A token cancels the calls that name it, in any contexts. Fails only for lack of memory.
PLAIT_MAY_FAIL plait_error* plait_cancel_token_create(plait_cancel_token** token);
// Releasing it cancels nothing.
PLAIT_API void plait_cancel_token_release(plait_cancel_token* token);
// Makes the token's calls, present and future, fail with PLAIT_CANCELLED. It does not wait for them
// to end. It takes locks, so it is not for signal handlers. Does nothing with NULL.
PLAIT_API void plait_cancel(plait_cancel_token* token);

typedef struct plait_call {
  size_t struct_size;
  const plait_function_info* function;  // Of the context's module, or of a dependency.
  size_t input_count;
  plait_tensor* const* inputs;
  size_t output_count;
  plait_tensor** outputs;  // Receives the results, which the caller releases.
  // Both are optional, so here a timeout of 0 means none. The call fails with
  // PLAIT_DEADLINE_EXCEEDED once this long has passed since it was made, waits included, or with
  // PLAIT_CANCELLED once the token is cancelled. The message says what was running or awaited. By
  // the time it is reported, the inputs are no longer read. Work that a GPU already holds runs on,
  // in memory that the library keeps for it.
  int64_t timeout_ns;
  plait_cancel_token* cancel_token;
  // Optional. For each output, NULL or a writable tensor in whose memory the result is to lie. It
  // has the result's element type, and either its shape or rank 1 and room for it; the result says
  // how much of that it takes. A device that reaches the memory writes it directly, and otherwise,
  // or if it overlaps an input, the result is copied there. It must not overlap another destination
  // or a donated input. Nothing else may use it from when the wait fence is reached until the call
  // is done. After a failure its elements are unspecified.
  plait_tensor* const* destinations;
  // Optional. For each input, whether the caller gives it up. Unless the inputs are refused, its
  // handle is then good only for releasing. A `consumed` input is worked on in place if it is
  // writable and no other call or DLPack export is using it. A result or a global may then lie in
  // its memory, until the tensor's `release` callback.
  const uint8_t* donated;
} plait_call;

// Calls a function and blocks until its results are computed; the calling thread does some of the
// work. Fails with PLAIT_INVALID_ARGUMENT if the inputs or destinations do not fit the function,
// and otherwise with the first failure of the program or of a device. A failed call does not harm
// the context. Calls may overlap, up to 2^17 in a context. One with shapes that the context has
// seen does not allocate.
//
// Calls that use the context's state run one at a time. Each gets in line when its inputs and its
// wait fence are ready. If one fails after it may have written the state, the later ones fail with
// PLAIT_DATA_LOSS until that is reset. Any other failure leaves the state as it was.
//
// If a device has a budget, calls likewise get in line for its memory, and wait for earlier ones to
// end rather than pass it. PLAIT_RESOURCE_EXHAUSTED then means that the call does not fit alone,
// beside the weights, the state and the tensors that the application holds. The calls of an MPI job
// do not wait: one that finds a budget full fails.
PLAIT_MAY_FAIL plait_error* plait_invoke(plait_context* context, const plait_call* call);

// The same, but returns without waiting (devices with threads=0 run what is ready before it does).
// No input is read before `wait` is reached, and `signal` is signalled when the results are
// computed. They can be passed to other calls at once, with no fence: a call waits for its inputs.
// This thread runs the start of the bytecode. After some thousands of trips of its loops, a thread
// of the context takes that over.
//
// If this returns an error, nothing was started and `signal` is untouched. Any later failure, also
// that of `wait` or of an input, fails `signal` and the results with its cause.
PLAIT_MAY_FAIL plait_error* plait_invoke_async(plait_context* context, const plait_call* call,
                                               plait_fence wait, plait_fence signal);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming)

#endif  // PLAIT_PLAIT_H_
