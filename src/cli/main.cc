#include <exception>
#include <new>

#include "cli/request.h"
#include "cli/terminal.h"

int main(int argc, char** argv) {
  using namespace rq::cli;
  try {
    const std::variant<Request, ExitStatus> parsed = parse_arguments(argc, argv);
    if (const ExitStatus* status = std::get_if<ExitStatus>(&parsed)) return static_cast<int>(*status);
    execute(std::get<Request>(parsed));
    return static_cast<int>(ExitStatus::done);
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return static_cast<int>(ExitStatus::failed);
}
