#pragma once

#include <poll.h>

#include <concepts>
#include <deque>
#include <memory>
#include <rondo/sim/socket_table.hpp>
#include <rondo/sim/tcp_end.hpp>
#include <utility>
#include <vector>

namespace rondo::detail {

/// The connections of a world that still exist, oldest first.
class tcp_registry {
 public:
  void add(const std::shared_ptr<tcp_end>& client) {
    if (clients_.size() == clients_.capacity()) prune();
    clients_.push_back(client);
  }

  /// Visits both ends of each, but none at an address that nobody has.
  void for_each_end(std::invocable<tcp_end&> auto visit) {
    prune();
    for (const std::weak_ptr<tcp_end>& each : clients_) {
      const std::shared_ptr<tcp_end> client = each.lock();
      visit(*client);
      if (client->peer().host() != nullptr) visit(client->peer());
    }
  }

 private:
  void prune() {
    std::erase_if(clients_, [](const auto& each) { return each.expired(); });
    clients_.reserve(2 * clients_.size());
  }

  std::vector<std::weak_ptr<tcp_end>> clients_;
};

/// A simulated TCP socket: a listener, or one end of a connection.
class tcp_model final : public ip_socket_model, public tcp_acceptor {
 public:
  tcp_model(network& net, boot owner, int family, socket_table& table, tcp_registry& connections)
      : ip_socket_model(net, owner, family, SOCK_STREAM),
        table_(table),
        connections_(connections) {}
  tcp_model(tcp_model&&) = delete;
  ~tcp_model() override {
    const auto lingering = option<linger>(SO_LINGER);
    if (end_) end_->close(lingering.l_onoff != 0 && lingering.l_linger == 0);
    for (const std::shared_ptr<tcp_end>& waiting : backlog_) waiting->close(true);
  }

  int listen(int /*backlog*/) override {
    set_option(SO_ACCEPTCONN, 1);
    is_listening_ = true;
    net_.time.note(owner_.host->name, "port ", local_.port, " listens");
    return 0;
  }

  int accept4(sockaddr* peer, socklen_t* size, int /*flags*/) override {
    if (!is_listening_) return refuse_with(EINVAL);
    if (backlog_.empty()) return refuse_with(EAGAIN);
    const auto accepted = std::make_shared<tcp_model>(net_, owner_, family_, table_, connections_);
    const int fd = table_.add(accepted);
    if (fd < 0) return -1;
    accepted->inherit_options(*this);
    accepted->attach(std::move(backlog_.front()));
    backlog_.pop_front();
    accepted->getpeername(peer, size);
    return fd;
  }

  int connect(const sockaddr* address, socklen_t /*size*/) override {
    if (end_) return end_->finish_connect();
    const std::optional<ip_port> to = destination(address);
    if (!to || !owner_.is_current()) return refuse_with(ENETUNREACH);
    const std::optional<ip_port> from = source_for(*to);
    if (!from) return refuse_with(EADDRNOTAVAIL);
    attach(tcp_end::open(net_, owner_, *from, *to));
    connections_.add(end_);
    return refuse_with(EINPROGRESS);
  }

  int shutdown(int /*how*/) override { return end_ ? end_->shut_down() : refuse_with(ENOTCONN); }

  [[nodiscard]] short poll() const noexcept override {
    if (end_) return end_->poll();
    return backlog_.empty() ? short{0} : short{POLLIN};
  }

  [[nodiscard]] bool is_listening() const noexcept override { return is_listening_; }

  void enqueue(std::shared_ptr<tcp_end> established) override {
    backlog_.push_back(std::move(established));
    wake();
  }

 private:
  void attach(std::shared_ptr<tcp_end> end) {
    end_ = std::move(end);
    end_->socket = this;
    local_ = end_->address();
    peer_ = end_->peer().address();
  }

  ssize_t send_bytes(std::string_view bytes, const sockaddr* /*to*/) override {
    return end_ ? end_->write(bytes) : refuse_with(EPIPE);
  }
  ssize_t receive_bytes(mutable_bytes into, msghdr& /*about*/) override {
    return end_ ? end_->read(into) : refuse_with(ENOTCONN);
  }

  socket_table& table_;
  tcp_registry& connections_;
  std::shared_ptr<tcp_end> end_;
  std::deque<std::shared_ptr<tcp_end>> backlog_;
  bool is_listening_ = false;
};

}  // namespace rondo::detail
