#include <array>
#include <csignal>
#include <optional>
#include <rondo/https.hpp>
#include <rondo/io.hpp>

#include "faults/faults.hpp"
#include "support/certificates.hpp"
#include "support/child.hpp"
#include "support/data.hpp"
#include "support/http.hpp"
#include "support/timing.hpp"

namespace tls = rondo::tls;
using rondo::tcp_stream;
using test::certificate;
using test::outcome_of;

namespace {

struct authority {
  [[nodiscard]] tls::identity issue(const std::string& subject,
                                    const std::string& names = "DNS:site.test,IP:127.0.0.1",
                                    long days_left = 1) const {
    return certificate(subject, names, &root, days_left).identity();
  }

  certificate root{"root"};
  std::string pem = root.pem();
  tls::client_context client{{.ca_pem = pem}};
  tls::server_context server{issue("site")};
};

struct secured {
  tls::stream<> client;
  tls::stream<> server;
  std::error_code client_failure;
  std::error_code server_failure;
};

task<secured> shake(tls::client_context client, tls::server_context server,
                    const char* host = "site.test") {
  auto pair = co_await test::connect_pair();
  auto ends =
      co_await rondo::when_all(rondo::as_result(tls::connect(std::move(pair.client), host, client)),
                               rondo::as_result(tls::accept(std::move(pair.server), server)));
  secured both;
  both.client_failure = std::get<0>(ends).error();
  both.server_failure = std::get<1>(ends).error();
  both.client = std::move(std::get<0>(ends)).value_or({});
  both.server = std::move(std::get<1>(ends)).value_or({});
  co_return both;
}

struct faulty_stream {
  static task<std::size_t> read(rondo::mutable_bytes /*into*/) {
    co_await test::fail_after(1s, "the stream broke");
    co_return 0;
  }
  static task<> write(rondo::const_bytes /*bytes*/) { co_return; }
  static task<> shutdown() { co_return; }
};

std::error_code refused_as(int reason) { return {reason, tls::certificate_category()}; }

/// Has TLS answer one request with `wire`, and then drop TCP, with or without close_notify first.
task<> answer_once(rondo::tcp_listener& listener, tls::server_context context, std::string wire,
                   bool notifies) {
  tls::stream<> peer = co_await tls::accept(co_await listener.accept(), context);
  co_await test::read_through(peer, "\r\n\r\n");
  co_await peer.write(wire);
  if (notifies) co_await peer.shutdown();
}

task<std::string> fetch(http::client client, std::string url) {
  http::client_response answer = co_await client.get(url);
  co_return co_await answer.body().read_all();
}

/// Answers one request with `wire`, and gives what follows it. Throws unless close_notify ends
/// that.
task<std::string> answer_and_listen(rondo::tcp_listener& listener, tls::server_context context,
                                    std::string wire) {
  tls::stream<> peer = co_await tls::accept(co_await listener.accept(), context);
  co_await test::read_through(peer, "\r\n\r\n");
  co_await peer.write(wire);
  co_return co_await test::read_to_end(peer);
}

/// Whether a new connection to the listener resumed a session. It reads the server's tickets.
task<bool> resumes(rondo::tcp_listener& listener, tls::client_context client,
                   tls::server_context server, const char* host = "site.test") {
  tcp_stream socket = co_await tcp_stream::connect(listener.local_address());
  tcp_stream accepted = co_await listener.accept();
  auto ends = co_await rondo::when_all(tls::connect(std::move(socket), host, client),
                                       tls::accept(std::move(accepted), server));
  co_await std::get<1>(ends).write("hello");
  co_await std::get<0>(ends).receive();
  CHECK(std::get<0>(ends).is_resumed() == std::get<1>(ends).is_resumed());
  CHECK(std::get<0>(ends).peer_subject() == "CN=site");
  if (host == std::string("site.test")) CHECK(std::get<1>(ends).server_name() == host);
  co_return std::get<0>(ends).is_resumed();
}

std::string url_of(const rondo::tcp_listener& listener) {
  return "https://" + listener.local_address().to_string() + "/";
}

}  // namespace

LOOP_TEST("both ends read and write at once, in TLS 1.2 and 1.3") {
  const authority ca;
  const std::string bytes = test::noise(8 << 20);
  for (const tls::version most : {tls::version::tls_1_3, tls::version::tls_1_2}) {
    SSL_CTX_set_max_proto_version(ca.client.native_handle(), static_cast<long>(most));
    secured both = co_await shake(ca.client, ca.server);
    CHECK(both.client.version() == most);
    const auto got =
        co_await rondo::when_all(test::read_to_end(both.client), test::read_to_end(both.server),
                                 test::write_and_shut_down(both.client, bytes),
                                 test::write_and_shut_down(both.server, bytes));
    const bool same = std::get<0>(got) == bytes && std::get<1>(got) == bytes;
    CHECK(same);
  }
}

LOOP_TEST("TLS runs over any stream, such as TLS") {
  const authority ca;
  secured outer = co_await shake(ca.client, ca.server);
  auto inner =
      co_await rondo::when_all(tls::connect(std::move(outer.client), "127.0.0.1", ca.client),
                               tls::accept(std::move(outer.server), ca.server));
  CHECK(std::get<1>(inner).server_name().empty());
  co_await test::write_and_shut_down(std::get<0>(inner), "twice wrapped");
  const std::string received = co_await test::read_to_end(std::get<1>(inner));
  CHECK(received == "twice wrapped");
}

LOOP_TEST("an expired, self-signed, wrongly named or unknown certificate is refused") {
  const authority ca;
  const std::vector<std::pair<tls::identity, int>> cases{
      {ca.issue("old", "DNS:site.test", -1), X509_V_ERR_CERT_HAS_EXPIRED},
      {certificate("own", "DNS:site.test").identity(), X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT},
      {ca.issue("site.test", "DNS:other.test"), X509_V_ERR_HOSTNAME_MISMATCH}};
  for (const auto& each : cases) {
    const secured both = co_await shake(ca.client, tls::server_context(each.first));
    CHECK(both.client_failure == refused_as(each.second));
    CHECK_THAT(both.server_failure.message(), has("alert"));
  }
  secured both = co_await shake(ca.client, ca.server, "127.0.0.2");
  CHECK(both.client_failure == refused_as(X509_V_ERR_IP_ADDRESS_MISMATCH));
  both = co_await shake(tls::client_context(), ca.server);
  CHECK(both.client_failure == refused_as(X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY));
  both = co_await shake(tls::client_context({.insecure_skip_verification = true}), ca.server);
  CHECK((both.client.is_open() && !both.client.peer_subject()));
  for (const char* host : {"", ".test"})
    CHECK_THROWS_WITH(tls::connect(tcp_stream(), host, ca.client), has("host name"));
}

LOOP_TEST("a chain is sent whole, and a version below the least is refused") {
  const authority ca;
  const certificate middle("middle", "", &ca.root);
  const certificate leaf("leaf", "DNS:site.test", &middle);
  const tls::server_context strict(
      tls::identity::from_pem(leaf.pem() + middle.pem(), leaf.key_pem("word"), "word"),
      {.min_version = tls::version::tls_1_3});
  secured both = co_await shake(ca.client, strict);
  CHECK(both.client.peer_subject() == "CN=leaf");
  SSL_CTX_set_max_proto_version(ca.client.native_handle(), TLS1_2_VERSION);
  both = co_await shake(ca.client, strict);
  CHECK(both.server_failure.message() == "unsupported protocol");
  CHECK(SSL_CTX_get_min_proto_version(ca.client.native_handle()) >= TLS1_2_VERSION);
}

TEST_CASE("a certificate or key that cannot be used says why") {
  const certificate one("one");
  const certificate other("other");
  CHECK_THROWS_WITH(tls::identity::from_pem(one.pem(), other.key_pem()), has("mismatch"));
  CHECK_THROWS_WITH(tls::identity::from_pem("", one.key_pem()), has("read a certificate"));
  CHECK_THROWS_WITH(tls::identity::from_pem(one.pem(), one.key_pem("word")), has("private key"));
  const test::scratch_folder folder;
  CHECK_THROWS_WITH(tls::identity::from_files(folder / "a.pem", folder / "b.pem"),
                    has("a.pem: No such file"));
  CHECK_THROWS_WITH(tls::client_context({.ca_pem = "nonsense"}), has("read a certificate"));
}

LOOP_TEST("the server's name picks the certificate, which can be swapped while serving") {
  const authority ca;
  const tls::server_context server({ca.issue("first"), ca.issue("second", "DNS:*.other.test")});
  secured both = co_await shake(ca.client, server, "www.other.test.");
  CHECK(both.server.server_name() == "www.other.test");
  CHECK(both.client.peer_subject() == "CN=second");
  both = co_await shake(ca.client, server, "127.0.0.1");
  CHECK(both.client.peer_subject() == "CN=first");
  server.set_identity(ca.issue("renewed"));
  const secured later = co_await shake(ca.client, server);
  CHECK(later.client.peer_subject() == "CN=renewed");
  co_await test::write_and_shut_down(both.server, "still open");
  const std::string received = co_await test::read_to_end(both.client);
  CHECK(received == "still open");
}

LOOP_TEST("a client resumes a session only with the same host and port, and the name is kept") {
  for (const long most : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    const authority ca;
    const tls::client_context forgetful({.ca_pem = ca.pem, .resume_sessions = false});
    SSL_CTX_set_max_proto_version(ca.server.native_handle(), most);
    auto listener = test::listen_on_loopback();
    auto elsewhere = test::listen_on_loopback();
    std::string resumed;
    const auto note = [&resumed](bool was) { resumed += was ? 'y' : 'n'; };
    for (int round = 0; round < 4; ++round) note(co_await resumes(listener, ca.client, ca.server));
    note(co_await resumes(elsewhere, ca.client, ca.server));
    note(co_await resumes(listener, ca.client, ca.server, "127.0.0.1"));
    for (int round = 0; round < 2; ++round) note(co_await resumes(listener, forgetful, ca.server));
    CHECK(resumed == "nyyynnnn");
    const auto wrong = co_await outcome_of(resumes(listener, ca.client, ca.server, "other.test"));
    CHECK(wrong.code == refused_as(X509_V_ERR_HOSTNAME_MISMATCH));
  }
}

LOOP_TEST("a server that fails every resumption is still reached every time") {
  for (const long most : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    const authority ca;
    SSL_CTX_set_max_proto_version(ca.server.native_handle(), most);
    ::SSL_CTX_set_verify(ca.server.native_handle(), SSL_VERIFY_PEER, nullptr);
    auto socket = test::listen_on_loopback();
    tls::listener listener(socket, ca.server);
    rondo::serve_stats stats;
    const auto greet = [](tls::stream<> peer) -> task<> {
      co_await test::write_and_shut_down(peer, "hello");
    };
    auto serving = rondo::spawn([&] { return rondo::serve(listener, {.stats = &stats}, greet); });
    for (int round = 0; round < 5; ++round) {
      tls::stream<> peer =
          co_await tls::connect("127.0.0.1", socket.local_address().port(), ca.client);
      const std::string heard = co_await test::read_to_end(peer);
      CHECK(heard == "hello");
    }
    socket.close();
    co_await serving;
    CHECK(stats.accepted == 6);
  }
}

LOOP_TEST("ALPN agrees on the server's favourite, or refuses") {
  const authority ca;
  const tls::server_context server(ca.issue("site"), {.alpn = "b,a"});
  secured both = co_await shake(tls::client_context({.ca_pem = ca.pem, .alpn = "a,b,c"}), server);
  CHECK((both.client.alpn() == "b" && both.server.alpn() == "b"));
  both = co_await shake(ca.client, server);
  CHECK(both.server.alpn().empty());
  both = co_await shake(tls::client_context({.ca_pem = ca.pem, .alpn = "c"}), server);
  CHECK_THAT(both.client_failure.message(), has("no application protocol"));
}

LOOP_TEST("a server can ask for client certificates") {
  const authority ca;
  const tls::server_context strict(ca.issue("site"), {.client_ca_pem = ca.pem});
  const tls::server_context lenient(ca.issue("site"),
                                    {.client_ca_pem = ca.pem, .client_certificate_optional = true});
  const tls::client_context alice(ca.issue("alice"), {.ca_pem = ca.pem});
  const tls::client_context stranger(certificate("alice", "DNS:a").identity(), {.ca_pem = ca.pem});
  secured both = co_await shake(alice, strict);
  CHECK(both.server.peer_subject() == "CN=alice");
  both = co_await shake(ca.client, strict);
  CHECK_THAT(both.server_failure.message(), has("did not return a certificate"));
  both = co_await shake(ca.client, lenient);
  CHECK(!both.server.peer_subject());
  both = co_await shake(stranger, lenient);
  CHECK(both.server_failure == refused_as(X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT));
}

LOOP_TEST("reads with tiny deadlines lose nothing of 16 MiB") {
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  // Records then arrive in parts, and reads are cancelled between those.
  both.server.next_layer().set_send_buffer_size(20'000);
  const std::string bytes = test::noise(16 << 20);
  auto sender = rondo::spawn([&] { return test::send_in_pieces(both.server, bytes, 70'000); });
  std::string received;
  std::array<char, 10'000> piece{};
  int timeouts = 0;
  for (bool more = true; more;) {
    const auto count =
        co_await rondo::as_result(rondo::with_deadline(rondo::now(), both.client.read(piece)));
    received.append(piece.data(), count.value_or(0));
    const auto got =
        co_await rondo::as_result(rondo::with_deadline(rondo::now(), both.client.receive()));
    if (got) received += got->view();
    REQUIRE((got || got.error() == errc::timed_out));
    timeouts += got ? 0 : 1;
    more = !got || !got->empty();
  }
  co_await sender;
  const bool same = received == bytes;
  CHECK((same && timeouts > 0));
}

LOOP_TEST("eight writers' frames go out whole and in await order") {
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  both.client.next_layer().set_send_buffer_size(4096);
  const std::string bytes = test::noise(800 << 10);
  std::vector<task<>> steps;
  steps.reserve(9);
  for (std::size_t index = 0; index < 8; ++index)
    steps.push_back(
        both.client.write(std::string_view(bytes).substr(index * (100 << 10), 100 << 10)));
  steps.push_back(both.client.shutdown());
  const auto got = co_await rondo::when_all(rondo::when_all(steps), test::read_to_end(both.server));
  const bool same = std::get<1>(got) == bytes;
  CHECK(same);
}

VIRTUAL_TEST(
    "a write that is cancelled part-way fails later writes, but one still queued does not") {
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  const std::string bytes(32 << 20, 'x');
  auto stuck = rondo::spawn([&] { return both.client.write(bytes); });
  auto ended = co_await outcome_of(rondo::with_timeout(1s, both.client.write("queued")));
  CHECK((ended.code == errc::timed_out && !stuck.done()));
  stuck.cancel();
  ended = co_await outcome_of(both.client.write("later"));
  CHECK(ended.code == errc::torn_write);
}

LOOP_TEST("a write to a peer that has gone is an error, and no signal") {
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  both.server.close();
  test::outcome ended;
  while (!ended.code) ended = co_await outcome_of(both.client.write("anyone?"));
  CHECK(rondo::is_disconnect(ended.code));
  CHECK_THAT(ended.what, has("TLS write to site.test"));
  struct sigaction disposition{};
  ::sigaction(SIGPIPE, nullptr, &disposition);
  CHECK(disposition.sa_handler == SIG_DFL);
}

VIRTUAL_TEST("destroying a stream ends those who wait on it") {
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  const std::string bytes(32 << 20, 'x');
  std::vector<rondo::job<test::outcome>> waiters;
  for (int count = 0; count < 2; ++count) {
    waiters.push_back(rondo::spawn([&] { return outcome_of(both.client.receive()); }));
    waiters.push_back(rondo::spawn([&] { return outcome_of(both.client.write(bytes)); }));
  }
  co_await rondo::sleep(1s);
  both.client = {};
  const std::vector<test::outcome> outcomes = co_await rondo::when_all(waiters);
  for (const test::outcome& each : outcomes) CHECK(each.code == errc::closed);
}

VIRTUAL_TEST("a close is bounded even if the peer never answers close_notify") {
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  const rondo::time_point began = rondo::now();
  const bool answered = co_await both.client.close_gracefully();
  CHECK((!answered && !both.client.is_open() && rondo::now() - began == 2s));
  both = co_await shake(ca.client, ca.server);
  const auto each =
      co_await rondo::when_all(both.client.close_gracefully(), both.server.close_gracefully());
  CHECK((std::get<0>(each) && std::get<1>(each) && rondo::now() - began == 2s));
}

VIRTUAL_TEST("notify_and_close ends its waiters, and does not pass off a torn write as whole") {
  // It sends close_notify only if the socket has room, and a fault pretends that there is none.
  faults::spare_this_loop();
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  auto reading = rondo::spawn([&] { return outcome_of(both.client.receive()); });
  co_await both.client.write("whole");
  co_await rondo::sleep(1s);
  both.client.notify_and_close();
  const std::string received = co_await test::read_to_end(both.server);
  auto ended = co_await reading;
  CHECK((received == "whole" && ended.code == errc::closed && !both.client.is_open()));

  both = co_await shake(ca.client, ca.server);
  const std::string bytes(32 << 20, 'x');
  auto writing = rondo::spawn([&] { return outcome_of(both.client.write(bytes)); });
  co_await both.server.receive();
  both.client.notify_and_close();
  CHECK(::SSL_get_shutdown(both.client.native_handle()) == 0);
  ended = co_await outcome_of(test::read_to_end(both.server));
  CHECK(ended.code == errc::unexpected_end);
  ended = co_await writing;
  CHECK(ended.code == errc::closed);
}

VIRTUAL_TEST("an https client sends close_notify when it closes a connection, used or idle") {
  faults::spare_this_loop();
  const authority ca;
  const rondo::https::client client(ca.client);
  auto listener = test::listen_on_loopback();
  const std::vector<std::pair<std::string, rondo::duration>> rows{
      {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 3\r\n\r\nabc", 0s},
      {test::ok("abc"), 4s}};
  for (const auto& each : rows) {
    const rondo::time_point began = rondo::now();
    const auto got = co_await rondo::when_all(fetch(client, url_of(listener)),
                                              answer_and_listen(listener, ca.server, each.first));
    CHECK((std::get<0>(got) == "abc" && std::get<1>(got).empty()));
    CHECK((rondo::now() - began == each.second));
  }
}

VIRTUAL_TEST("a forked child may destroy a stream or an https client, and sends nothing") {
  const authority ca;
  secured both = co_await shake(ca.client, ca.server);
  std::optional<rondo::https::client> client(ca.client);
  auto listener = test::listen_on_loopback();
  auto serving =
      rondo::spawn([&] { return answer_and_listen(listener, ca.server, test::ok("abc")); });
  co_await fetch(*client, url_of(listener));
  const auto ran = test::in_child([&] {
    both.client = {};
    client.reset();
  });
  CHECK((ran.status == 0 && ran.output.empty()));
  co_await rondo::sleep(1s);
  CHECK(!serving.done());
  client.reset();
  co_await serving;
}

LOOP_TEST("an end without close_notify, or a forged record, is an error after the good bytes") {
  const authority ca;
  for (const bool forges : {false, true}) {
    secured both = co_await shake(ca.client, ca.server);
    co_await both.server.write("good");
    if (forges)
      co_await both.server.next_layer().write(std::string("\x17\x03\x03\x00\x20", 5) +
                                              test::noise(32));
    both.server.close();
    const rondo::buffer first = co_await both.client.receive();
    CHECK(first.view() == "good");
    const auto ended = co_await outcome_of(both.client.receive());
    CHECK_THAT(ended.what, has(forges ? "bad record mac" : "truncated"));
  }
}

LOOP_TEST("dropping TCP truncates an https body, unless its framing shows that it is whole") {
  const authority ca;
  const rondo::https::client client(ca.client);
  auto listener = test::listen_on_loopback();
  struct row {
    std::string wire;
    bool notifies;
    std::error_code expected;
  };
  const std::vector<row> rows{
      {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", false, errc::unexpected_end},
      {"HTTP/1.1 200 OK\r\n\r\nabc", false, errc::unexpected_end},
      {"HTTP/1.1 200 OK\r\n\r\nabc", true, {}},
      {test::ok("abc"), false, {}},
      {"HTTP/1.1 302 Found\r\nLocation: http://127.0.0.1:9/\r\n\r\n", true,
       http::errc::insecure_redirect}};
  for (const row& each : rows) {
    const auto ended =
        co_await rondo::when_all(outcome_of(fetch(client, url_of(listener))),
                                 answer_once(listener, ca.server, each.wire, each.notifies));
    CHECK(std::get<0>(ended).code == each.expected);
  }
}

VIRTUAL_TEST("an https server closes a stalled handshake, reuses connections, and drains") {
  const authority ca;
  auto listener = test::listen_on_loopback();
  rondo::serve_stats stats;
  const auto name_peer = [](http::request& asked) {
    return http::response::text(
        asked.connection<tls::stream<>>()->peer_subject().value_or("nobody"));
  };
  const tls::server_context server(ca.issue("site"), {.client_ca_pem = ca.pem});
  auto serving = rondo::spawn(
      [&] { return rondo::https::serve(listener, server, {.stats = &stats}, name_peer); });
  tcp_stream stalled = co_await tcp_stream::connect(listener.local_address());
  co_await stalled.write("\x16\x03\x01");
  rondo::time_point began = rondo::now();
  co_await test::read_to_end(stalled);
  CHECK(rondo::now() - began == 10s);

  const tls::client_context alice(ca.issue("alice"), {.ca_pem = ca.pem});
  const rondo::https::client client(alice);
  for (int count = 0; count < 2; ++count) {
    const std::string body = co_await fetch(client, url_of(listener));
    CHECK(body == "CN=alice");
  }
  CHECK((stats.accepted == 2 && stats.disconnects == 1));

  stalled = co_await tcp_stream::connect(listener.local_address());
  tls::stream<> idle = co_await tls::connect("127.0.0.1", listener.local_address().port(), alice);
  listener.close();
  began = rondo::now();
  const std::string rest = co_await test::read_to_end(idle);
  co_await serving;
  CHECK((rest.empty() && rondo::now() - began == 2s));
}

VIRTUAL_TEST("what a stream throws in a handshake is kept for the next call, and never reported") {
  const authority ca;
  for (const bool asks_again : {true, false}) {
    auto lazy = tls::accept_lazily(faulty_stream(), ca.server);
    const rondo::result<> early =
        co_await rondo::as_result(rondo::with_timeout(1ms, lazy.handshake()));
    CHECK(early.error() == errc::timed_out);
    co_await rondo::sleep(2s);
    if (!asks_again) continue;
    const test::outcome late = co_await outcome_of(lazy.handshake());
    CHECK(late.what == "the stream broke");
  }
  co_await rondo::sleep(1s);
}

VIRTUAL_TEST("a client gives up on a server that never shakes hands") {
  const authority ca;
  const auto listener = test::listen_on_loopback();
  const auto ended =
      co_await outcome_of(tls::connect("127.0.0.1", listener.local_address().port(), ca.client));
  CHECK(ended.what == "TLS handshake with 127.0.0.1: Timed out");
}

LOOP_TEST("a certificate's common name does not stand for a host") {
  const authority ca;
  const secured both =
      co_await shake(ca.client, tls::server_context(ca.issue("site.test", "IP:10.0.0.1")));
  CHECK(both.client_failure == refused_as(X509_V_ERR_HOSTNAME_MISMATCH));
}

TEST_CASE("authorities that are given but empty are an error, not the lack of a check") {
  const authority ca;
  CHECK_THROWS_WITH(tls::client_context({.ca_pem = ""}), has("read a certificate"));
  CHECK_THROWS_WITH(tls::server_context(ca.issue("site"), {.client_ca_file = ""}), has("open "));
}

TEST_CASE("a list of protocols with an empty name or a space is refused") {
  for (const char* names : {"h2,,http/1.1", "h2, http/1.1"})
    CHECK_THROWS_WITH(tls::client_context({.alpn = names}), has("only commas between"));
}

LOOP_TEST("a host with two kinds of certificate shows each client one that it can use") {
  const authority trusted;
  const char* const names = "DNS:site.test,IP:127.0.0.1";
  const tls::server_context server({trusted.issue("ecdsa"),
                                    trusted.issue("other", "DNS:other.test"),
                                    certificate("rsa", names, &trusted.root, 1, true).identity()});
  for (const char* host : {"site.test", "127.0.0.1"}) {
    for (const auto& [signatures, subject] :
         {std::pair("RSA-PSS+SHA256", "CN=rsa"), std::pair("ECDSA+SHA256", "CN=ecdsa")}) {
      const tls::client_context client({.ca_pem = trusted.pem});
      REQUIRE(::SSL_CTX_ctrl(client.native_handle(), SSL_CTRL_SET_SIGALGS_LIST, 0,
                             const_cast<char*>(signatures)) == 1);
      const secured both = co_await shake(client, server, host);
      REQUIRE(both.client.is_open());
      CHECK(both.client.peer_subject() == subject);
    }
  }
}

LOOP_TEST("a host is taken in every spelling that TCP takes") {
  const authority trusted;
  const tls::server_context server(
      trusted.issue("site", "DNS:site.test,IP:127.0.0.1,IP:::1,IP:fe80::1"));
  for (const char* host : {"[::1]", "::1", "fe80::1%1", "[fe80::1%lo]", "127.1", "SITE.test."}) {
    INFO(host);
    const secured both = co_await shake(trusted.client, server, host);
    CHECK_FALSE(both.client_failure);
  }
}

VIRTUAL_TEST("a renegotiation is refused at once, though the program only reads") {
  const authority trusted;
  SSL_CTX_set_max_proto_version(trusted.server.native_handle(), TLS1_2_VERSION);
  secured both = co_await shake(trusted.client, trusted.server);
  ::SSL_clear_options(both.server.native_handle(), SSL_OP_NO_RENEGOTIATION);
  REQUIRE(::SSL_renegotiate(both.server.native_handle()) == 1);
  co_await both.server.write("x");
  const auto [client, server] =
      co_await rondo::with_timeout(1s, rondo::when_all(outcome_of(test::read_to_end(both.client)),
                                                       outcome_of(both.server.receive())));
  CHECK_THAT(server.what, has("no renegotiation"));
  CHECK_THAT(client.what, has("handshake failure"));
}

LOOP_TEST("a connection whose close_notify came with the response is not used again") {
  const authority trusted;
  auto listener = test::listen_on_loopback();
  const rondo::https::client client(trusted.client);
  const std::string url = "https://" + listener.local_address().to_string();
  std::vector<tls::stream<>> left_open;
  while (left_open.size() < 3) {
    auto asking = rondo::spawn([&] { return client.post(url, "body", "text/plain"); });
    tcp_stream socket = co_await rondo::with_timeout(20s, listener.accept());
    tls::stream<>& peer =
        left_open.emplace_back(co_await tls::accept(std::move(socket), trusted.server));
    co_await test::read_through(peer, "body");
    // The two records leave in one segment, and no FIN follows them.
    peer.next_layer().set_option(IPPROTO_TCP, TCP_CORK, 1);
    co_await peer.write(test::ok("done"));
    ::SSL_shutdown(peer.native_handle());
    ::SSL_set_shutdown(peer.native_handle(), 0);
    co_await peer.write("flushes the alert");
    peer.next_layer().set_option(IPPROTO_TCP, TCP_CORK, 0);
    http::client_response answer = co_await asking;
    const std::string body = co_await answer.body().read_all();
    CHECK(body == "done");
  }
}

LOOP_TEST("a burst of handshakes is spread over the loop's turns") {
  const authority trusted;
  static test::turn_counter* counter = nullptr;
  ::SSL_CTX_set_client_hello_cb(
      trusted.server.native_handle(),
      [](SSL*, int*, void*) {
        test::spin(1ms);
        ++counter->steps;
        return SSL_CLIENT_HELLO_SUCCESS;
      },
      nullptr);
  std::vector<task<tls::stream<>>> accepts;
  std::vector<rondo::job<tls::stream<>>> connects;
  while (accepts.size() < 200) {
    auto pair = co_await test::connect_pair();
    accepts.push_back(tls::accept(std::move(pair.server), trusted.server));
    connects.push_back(rondo::spawn(
        [&] { return tls::connect(std::move(pair.client), "site.test", trusted.client); }));
  }
  co_await rondo::low_priority();
  test::turn_counter turns;
  counter = &turns;
  co_await rondo::when_all(rondo::when_all(accepts), rondo::when_all(connects));
  CHECK(turns.steps == 200);
  CHECK(turns.most_steps_in_a_turn() < 100);
}
