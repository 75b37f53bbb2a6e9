// A libFuzzer program for all the parsers. RONDO_FUZZ names the one to try.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string_view>

#include "messages.hpp"
#include "values.hpp"
#include "web.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target =
      std::map<std::string_view, void (*)(std::string_view)>{
          {"request", fuzz::request},     {"response", fuzz::response},
          {"chunked", fuzz::chunked},     {"url", fuzz::url},
          {"range", fuzz::range},         {"address", fuzz::address},
          {"websocket", fuzz::websocket}, {"multipart", fuzz::multipart},
      }
          .at(std::getenv("RONDO_FUZZ"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
