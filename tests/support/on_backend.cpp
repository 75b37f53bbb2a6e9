// on_backend BACKEND COMMAND...: runs a test on one backend, or reports it as skipped where the
// kernel refuses io_uring.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <rondo/backend/buffer_ring.hpp>
#include <rondo/backend/ring.hpp>
#include <string_view>

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  if (argc < 3) return EXIT_FAILURE;
  try {
    if (std::string_view(argv[1]) == "io_uring") {
      rondo::detail::ring probe(8);
      const rondo::detail::buffer_ring buffers(probe);
    }
  } catch (const rondo::error& refusal) {
    std::puts(refusal.what());
    return skipped;
  }
  ::setenv("RONDO_BACKEND", argv[1], 1);
  ::execv(argv[2], argv + 2);
  std::perror(argv[2]);
  return EXIT_FAILURE;
}
