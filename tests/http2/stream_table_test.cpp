#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <rondo/http2/session.hpp>
#include <rondo/http2/stream_table.hpp>
#include <string_view>
#include <vector>

#include "support/test.hpp"

using rondo::http2::internal::stream_events;

namespace {

struct idle_stream final : stream_events {
  void on_field(std::string_view /*name*/, std::string_view /*value*/) override {}
  void on_fields_end(bool /*is_last*/) override {}
  void on_data(std::string_view /*bytes*/) override {}
  void on_input_end() noexcept override {}
  ssize_t read_output(rondo::mutable_bytes /*into*/, std::uint32_t& /*flags*/) override {
    return 0;
  }
  void on_silence(std::error_code /*cause*/) noexcept override {}
  void on_close(std::error_code /*cause*/) noexcept override {}
};

}  // namespace

TEST_CASE("a stream table agrees with a map, and its gaps do not pile up") {
  std::mt19937 random(1);
  std::vector<idle_stream> streams(40'000);
  rondo::http2::internal::stream_table table;
  std::map<std::int32_t, stream_events*> model;
  std::size_t most = 0;
  for (std::int32_t newest = 1; newest < 40'000; newest += random() % 8 == 0 ? 6 : 2) {
    model[newest] = &streams[static_cast<std::size_t>(newest)];
    table.add(newest, *model[newest]);
    most = std::max(most, model.size());
    for (int count = 0; count < 12; ++count) {
      const std::int32_t id = newest + 4 - static_cast<std::int32_t>(random() % 200);
      const auto entry = model.extract(id);
      stream_events* const expected = entry ? entry.mapped() : nullptr;
      if (table.find(id) != expected || table.remove(id) != expected) FAIL("stream " << id);
    }
  }
  CHECK(table.entries().size() <= 2 * most + 17);
  for (const auto& [id, stream] : model) REQUIRE(table.find(id) == stream);
}
