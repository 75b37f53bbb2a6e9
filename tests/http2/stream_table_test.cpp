#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <rondo/http2/stream_table.hpp>
#include <vector>

#include "support/test.hpp"

using rondo::http2::internal::stream_events;

TEST_CASE("a stream table agrees with a map, and its gaps do not pile up") {
  std::mt19937 random(1);
  std::vector<char> places(100'000);
  rondo::http2::internal::stream_table table;
  std::map<std::int32_t, stream_events*> model;
  std::size_t most = 0;
  for (std::int32_t newest = 1; newest < 40'000; newest += random() % 8 == 0 ? 6 : 2) {
    // The table never looks behind these pointers.
    model[newest] = reinterpret_cast<stream_events*>(&places[static_cast<std::size_t>(newest)]);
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
