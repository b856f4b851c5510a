// Prints the digit that the demo's model sees in a picture: classify digits.tflite seven.bin
#include <algorithm>
#include <fstream>
#include <iostream>
#include <requant/requant.hpp>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: classify MODEL PIXELS\n";
    return 2;
  }
  try {
    const auto model = requant::Model::load_file(argv[1], {.threads = 2});
    requant::Context context(model);

    std::ifstream file(argv[2], std::ios::binary);
    const std::vector<int8_t> pixels(std::istreambuf_iterator<char>(file), {});
    std::vector<int8_t> scores(model.output(0).bytes);
    context.run({requant::input(pixels)}, {requant::output(scores)});

    std::cout << std::max_element(scores.begin(), scores.end()) - scores.begin() << '\n';
  } catch (const requant::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
