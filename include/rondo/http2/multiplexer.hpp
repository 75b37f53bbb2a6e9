#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <rondo/http2/client_stream.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::http2 {

namespace internal {

/// One client's HTTP/2 connections. An origin gets one, and another only while those are full.
class multiplexer final : public wire::multiplexer {
 public:
  explicit multiplexer(bool has_prior_knowledge) : has_prior_knowledge_(has_prior_knowledge) {}
  multiplexer(multiplexer&&) = delete;
  ~multiplexer() override {
    for (const auto& [name, known] : origins_)
      for (const link& each : known->links) each->retire();
  }

  task<std::shared_ptr<wire::client_exchange<>>> perform(
      std::shared_ptr<wire::connection_pool<>> pool, http::client_request& asked) override {
    // Both take over a connection, as only HTTP/1.1 lets them.
    if (asked.method() == "CONNECT" || asked.headers().contains("Upgrade")) co_return nullptr;
    if (!asked.url().is_secure() && !has_prior_knowledge_) co_return nullptr;
    const std::shared_ptr<origin_state> known = find(asked.url().origin());
    for (int tries = 1; true; ++tries) {
      link chosen = with_room(*known);
      if (!chosen) chosen = co_await obtain(*pool, *known, asked.url());
      if (!chosen) co_return nullptr;
      const bool was_in_use = chosen->has_answered();
      const auto stream = std::make_shared<client_stream>(pool, chosen, std::move(asked));
      const std::error_code failure = co_await client_stream::perform(stream);
      if (!failure) co_return stream;
      if (failure == to_error_code(NGHTTP2_HTTP_1_1_REQUIRED)) known->stay_with_http1();
      if (tries == max_tries || !may_retry(*stream, failure, *chosen, was_in_use))
        throw error(failure, stream->describe());
      asked = std::move(stream->asked);
    }
  }

 private:
  using link = std::shared_ptr<client_connection>;

  static constexpr int max_tries = 8;

  struct origin_state {
    void stay_with_http1() { http1_until = now() + std::chrono::minutes(5); }

    std::vector<link> links;
    /// Told when a link may have room, and when a dial has ended.
    std::shared_ptr<lowlevel::notifier> changed = std::make_shared<lowlevel::notifier>();
    time_point http1_until;
    bool is_dialling = false;
  };

  class dialling_scope {
   public:
    explicit dialling_scope(origin_state& known) noexcept : known_(known) {
      known_.is_dialling = true;
    }
    dialling_scope(dialling_scope&&) = delete;
    ~dialling_scope() {
      known_.is_dialling = false;
      known_.changed->notify();
    }

   private:
    origin_state& known_;
  };

  // nghttp2 also gives REFUSED_STREAM to the streams that a GOAWAY shows were never processed. A
  // kept connection may have been closed just as the request left, as in HTTP/1.1.
  static bool may_retry(const client_stream& stream, std::error_code failure,
                        const client_connection& used, bool was_in_use) {
    if (stream.has_used_source() || stream.was_heard()) return false;
    // A GOAWAY's own code says nothing of whether this request was processed.
    if (failure == used.goaway_error() && !stream.asked.is_repeatable()) return false;
    if (failure == to_error_code(NGHTTP2_REFUSED_STREAM) ||
        failure == to_error_code(NGHTTP2_HTTP_1_1_REQUIRED))
      return true;
    return was_in_use && used.is_dead() && is_disconnect(failure) && failure != errc::timed_out &&
           stream.asked.is_repeatable();
  }

  std::shared_ptr<origin_state> find(const std::string& origin) {
    if (const auto found = origins_.find(origin); found != origins_.end()) return found->second;
    if (origins_.size() >= prune_at_) {
      std::erase_if(origins_, [](const auto& each) {
        std::erase_if(each.second->links, [](const link& one) { return !one->is_usable(); });
        return each.second.use_count() == 1 && each.second->links.empty();
      });
      prune_at_ = 64 + 2 * origins_.size();
    }
    return origins_.emplace(origin, std::make_shared<origin_state>()).first->second;
  }

  static link with_room(origin_state& known) {
    if (now() < known.http1_until) return nullptr;
    std::erase_if(known.links, [](const link& each) { return !each->is_usable(); });
    const auto found = std::ranges::find_if(known.links, &client_connection::has_room);
    return found != known.links.end() ? *found : nullptr;
  }

  // Null if the origin speaks only HTTP/1.1.
  static task<link> obtain(wire::connection_pool<>& pool, origin_state& known,
                           const http::url& to) {
    const time_point end = pool.options.connect_timeout.after(now());
    while (now() >= known.http1_until) {
      if (link found = with_room(known)) co_return found;
      if (!known.is_dialling && known.links.size() < pool.options.max_connections)
        co_return co_await dial(pool, known, to);
      const result<> changed = co_await as_result(
          with_deadline(end, known.changed->wait("wait for an HTTP/2 connection")));
      if (!changed) throw error(changed.error(), "connect to " + to.origin());
    }
    co_return nullptr;
  }

  static task<link> dial(wire::connection_pool<>& pool, origin_state& known, const http::url& to) {
    const dialling_scope mine(known);
    const permit turn = co_await with_timeout(pool.options.connect_timeout, pool.turns.acquire());
    any_stream stream = co_await pool.connect(to, "h2,http/1.1");
    if (to.is_secure() ? stream.alpn() == "h2" : stream.target<http::proxy_stream>() == nullptr)
      co_return known.links.emplace_back(
          client_connection::open(std::move(stream), pool.options, known.changed));
    known.stay_with_http1();
    pool.keep(to.origin(), pool.adopt(std::move(stream)));
    co_return nullptr;
  }

  std::map<std::string, std::shared_ptr<origin_state>> origins_;
  std::size_t prune_at_ = 64;
  bool has_prior_knowledge_;
};

template <bool HasPriorKnowledge>
std::unique_ptr<wire::multiplexer> make_multiplexer() {
  return std::make_unique<multiplexer>(HasPriorKnowledge);
}

}  // namespace internal

/// For `client_options::protocol`: HTTP/2 with each https server that offers it.
inline constexpr http::client_protocol negotiated{internal::make_multiplexer<false>};

/// The same, and also with every http server, which must then speak it.
inline constexpr http::client_protocol prior_knowledge{internal::make_multiplexer<true>};

}  // namespace rondo::http2
