// Loads a module, calls its function on inputs of zeros, and prints what comes back.
#include <inttypes.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>

static void check(plait_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "embed_c: %s\n", plait_error_message(error));
  plait_error_release(error);
  exit(2);
}

static void* allocate_zeros(size_t count, size_t size) {
  void* memory = calloc(count > 0 ? count : 1, size);
  if (memory != NULL) return memory;
  fputs("embed_c: out of memory\n", stderr);
  exit(2);
}

static size_t element_size(plait_element_type type) {
  switch (type) {
    case PLAIT_BF16:
    case PLAIT_F16:
    case PLAIT_I16:
    case PLAIT_U16: return 2;
    case PLAIT_F32:
    case PLAIT_I32:
    case PLAIT_U32: return 4;
    case PLAIT_F64:
    case PLAIT_I64:
    case PLAIT_U64: return 8;
    default: return 1;
  }
}

// Gives each dynamic dimension the extent that the compiler tuned for.
static plait_tensor* make_input(const plait_tensor_info* parameter) {
  int64_t* shape = allocate_zeros(parameter->rank, sizeof *shape);
  size_t size = element_size(parameter->element_type);
  for (size_t axis = 0; axis < parameter->rank; ++axis) {
    const plait_dimension_info* dimension = parameter->dimensions[axis];
    shape[axis] = dimension->symbol != NULL ? dimension->symbol->typical : dimension->extent;
    size *= (size_t)shape[axis];
  }
  void* data = allocate_zeros(size, 1);
  const plait_tensor_view view = {.struct_size = sizeof view,
                                  .element_type = parameter->element_type,
                                  .rank = parameter->rank,
                                  .shape = shape,
                                  .data = data,
                                  .size = size};
  // The elements are not copied. Plait calls free(data) when it has finished with them.
  plait_tensor* tensor = NULL;
  check(plait_tensor_wrap(&view, free, data, &tensor));
  free(shape);
  return tensor;
}

static void print_result(const char* name, plait_tensor* tensor) {
  plait_tensor_view view = {.struct_size = sizeof view};
  check(plait_tensor_read(tensor, &view));
  printf("%s: shape [", name);
  for (size_t axis = 0; axis < view.rank; ++axis) {
    printf("%s%" PRId64, axis > 0 ? ", " : "", view.shape[axis]);
  }
  printf("]");
  const size_t count = view.size / element_size(view.element_type);
  for (size_t i = 0; i < count && i < 8; ++i) {
    if (view.element_type == PLAIT_F32) printf(" %g", ((const float*)view.data)[i]);
    if (view.element_type == PLAIT_I64) printf(" %" PRId64, ((const int64_t*)view.data)[i]);
  }
  printf("\n");
}

int main(int argc, const char* const* argv) {
  if (argc < 2) {
    fputs("usage: embed_c MODULE.plait [DEVICE...]\n", stderr);
    return 2;
  }

  const plait_module_options file = {.struct_size = sizeof file, .path = argv[1]};
  plait_module* module = NULL;
  check(plait_module_load(&file, &module));
  const plait_function_info* function = NULL;
  check(plait_module_find_function(module, NULL, &function));

  // With no specs, the devices are those that the module was compiled for.
  const plait_context_options devices = {
      .struct_size = sizeof devices, .device_count = argc - 2, .device_specs = argv + 2};
  plait_context* context = NULL;
  check(plait_context_create(module, &devices, &context));

  plait_tensor** inputs = allocate_zeros(function->input_count, sizeof(plait_tensor*));
  plait_tensor** outputs = allocate_zeros(function->output_count, sizeof(plait_tensor*));
  for (size_t i = 0; i < function->input_count; ++i) inputs[i] = make_input(function->inputs[i]);
  const plait_call call = {.struct_size = sizeof call,
                           .function = function,
                           .input_count = function->input_count,
                           .inputs = inputs,
                           .output_count = function->output_count,
                           .outputs = outputs};
  check(plait_invoke(context, &call));

  for (size_t i = 0; i < function->output_count; ++i) {
    print_result(function->outputs[i]->name, outputs[i]);
    plait_tensor_release(outputs[i]);
  }
  for (size_t i = 0; i < function->input_count; ++i) plait_tensor_release(inputs[i]);
  free(outputs);
  free(inputs);
  plait_context_release(context);
  plait_module_release(module);
  return 0;
}
