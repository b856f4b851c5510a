/* Prints the scores that the demo's model gives to a picture: classify digits.tflite seven.bin */
#include <requant/requant.h>
#include <stdio.h>

enum { side = 31, classes = 10 };

int main(int argc, char** argv) {
  int8_t pixels[side * side];
  int8_t scores[classes];
  FILE* file = argc == 3 ? fopen(argv[2], "rb") : NULL;
  if (file == NULL || fread(pixels, sizeof pixels, 1, file) != 1) {
    fprintf(stderr, "usage: classify MODEL PIXELS, where PIXELS is a file of %zu bytes\n", sizeof pixels);
    return 2;
  }
  fclose(file);

  const requant_input input = {.type = REQUANT_INT8, .data = pixels, .bytes = sizeof pixels};
  const requant_output output = {.data = scores, .bytes = sizeof scores};
  requant_model* model = NULL;
  requant_context* context = NULL;
  requant_status status = requant_model_load_file(argv[1], NULL, &model);
  if (status == REQUANT_OK) status = requant_context_create(model, &context);
  if (status == REQUANT_OK) status = requant_context_run(context, &input, 1, &output, 1);

  if (status == REQUANT_OK) {
    const requant_tensor_info* info = requant_model_output(model, 0);
    for (int digit = 0; digit < classes; ++digit) {
      printf("%d: %.4f\n", digit, info->scales[0] * (float)(scores[digit] - info->zero_points[0]));
    }
  } else {
    fprintf(stderr, "%s\n", requant_last_error());
  }
  requant_context_free(context);
  requant_model_free(model);
  return status == REQUANT_OK ? 0 : 1;
}
