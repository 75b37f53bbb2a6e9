"""Compiles the manual's code, and mistakes that must not compile. The arguments are the compiler."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRELUDE = "#include <rondo/rondo.hpp>\nusing namespace std::chrono_literals;\n"
COMPILER = [*sys.argv[1:], "-std=c++20", "-Wall", "-Wextra", "-Wno-unused", "-I", ROOT / "include"]


def diagnostics(source, *flags):
    """What the compiler says of `source`; empty if it is content."""
    ran = subprocess.run([*COMPILER, *flags, "-fsyntax-only", "-x", "c++", "-"],
                         input=source, capture_output=True, text=True, check=False)
    return ran.stderr or (f"status {ran.returncode}" if ran.returncode else "")


def precompiled(header, text):
    header.write_text(text)
    subprocess.run([*COMPILER, header, "-o", f"{header}.gch"], check=True)
    return header


def samples(page, prelude, http_prelude):
    """A block with includes and a main stands alone. The rest of a page follows the prelude."""
    blocks = re.findall(r"^```cpp\n(.*?)^```", page.read_text(), flags=re.M | re.S)
    whole = [block for block in blocks if "#include" in block and "int main(" in block]
    rest = [block for block in blocks if block not in whole]
    yield from ((block, []) for block in whole)
    if rest:
        source = "\n".join(rest)
        is_web = re.search("#include <rondo/(http|websocket)", source)
        yield source, ["-include", http_prelude if is_web else prelude]


class Compiling(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prelude = precompiled(folder / "prelude.hpp", PRELUDE)
        cls.http_prelude = precompiled(folder / "http.hpp", PRELUDE + "#include <rondo/websocket.hpp>\n")

    def test_every_sample_in_the_manual_compiles(self):
        pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
        found = [(page.name, *sample) for page in pages
                 for sample in samples(page, self.prelude, self.http_prelude)]
        self.assertGreater(len(found), 10)
        for name, source, flags in found:
            with self.subTest(name):
                self.assertEqual(diagnostics(source, *flags), "")

    def test_every_link_in_the_manual_leads_somewhere(self):
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
            prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
            for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
                with self.subTest(f"{page.name}: {target}"):
                    self.assertTrue((page.parent / target).exists())

    def test_a_ready_made_task_is_refused_with_what_to_write(self):
        said = diagnostics("#include <rondo/core.hpp>\nrondo::task<> f(int);\n"
                           "void g() { rondo::spawn(f(1)); rondo::run(f(1)); }")
        self.assertIn("Write spawn(f, a, b)", said)
        self.assertIn("Write run(f, a, b)", said)

    def test_a_wrong_signature_gives_one_sentence(self):
        calls = {"routes.get(\"/\", wrong)": "A handler must",
                 "routes.mount(\"/\", right, 1)": "A handler must",
                 "http::serve(listening, wrong)": "A handler must",
                 "routes.use(right)": "A middleware must",
                 "http::response::stream(wrong)": "A producer must",
                 "http::event_stream(wrong)": "The producer of an event stream must",
                 "websocket::route(wrong)": "A WebSocket's function must"}
        for call, sentence in calls.items():
            with self.subTest(call):
                said = diagnostics("""using namespace rondo;
                    task<> wrong(int); http::response right(http::request&);
                    void f(http::router& routes, tcp_listener& listening) {
                      (void)""" + call + "; }", "-include", self.http_prelude)
                self.assertIn(sentence, said)
                self.assertEqual(said.count("error:"), 1, said)

    def test_an_array_that_only_looks_like_a_literal_is_refused_with_what_to_write(self):
        for call in ["peer.write(greeting)", "peer.write(header.bytes)",
                     'peer.write("a", greeting)', "rondo::http::response::text(greeting)"]:
            with self.subTest(call):
                said = diagnostics("""#include <rondo/http/response.hpp>
                    constexpr char greeting[]{5, 1, 0};
                    struct header_type { char bytes[4]; };
                    void f(rondo::tcp_stream& peer) {
                      static constexpr header_type header{{1, 0, 0, 0}};
                      auto made = """ + call + "; }", "-include", self.http_prelude)
                self.assertIn("write_std_span_of_this_array_for_all_its_bytes", said)

    def test_gcc_12_alone_refuses_a_lambda_whose_captures_it_would_destroy_twice(self):
        calls = ["blocking([p] {})", "pool.run([p] {})", "pool.run_abandonable([p] {})",
                 "blocking([](auto) {}, [p] {})", "blocking(functor{p})",
                 "with_group([p](group&) {})", "finally(immediate(), [p] {})",
                 "finally(immediate(), [p] { return idle(); })",
                 "with_domain([p](std::exception_ptr) {}, immediate)",
                 "key.scope(1, [p] { return idle(); })", "changed.wait([p] { return true; })",
                 "async_invoke([p] { return idle(); })", "spawn([p] { return idle(); })",
                 "when_all(spawn([p] { return pool.run(getpid); }))", "calls.send([p] {})",
                 "serve(listening, [p](tcp_stream) { return idle(); })",
                 "http::serve(listening, [p](http::request&) { return http::response(); })"]
        start = """#include <rondo/http.hpp>
            using namespace rondo;
            extern thread_pool pool; extern task_local<int> key; extern condition changed;
            extern tcp_listener listening; extern channel<std::function<void()>> calls;
            struct functor { std::shared_ptr<int> p; void operator()() const {} };
            """
        affected = diagnostics("#if __GNUC__ == 12 && !defined(__clang__)\n#error\n#endif") != ""
        source = start + "".join(
            f"task<> f{number}(std::shared_ptr<int> p) {{ co_await {call}; }}\n"
            for number, call in enumerate(calls))
        said = diagnostics(source, "-include", self.http_prelude)
        self.assertEqual(said.count("error: static assertion failed: Inside a co_await"),
                         len(calls) if affected else 0, said)
        self.assertEqual(said.count("error:"), len(calls) if affected else 0, said)

    def test_a_program_may_use_names_that_other_system_headers_define(self):
        source = "using namespace rondo; enum verb { ECHO }; void f(group&);"
        self.assertEqual(diagnostics(source, "-include", self.http_prelude), "")

    def test_a_program_may_use_names_that_liburing_leaks(self):
        self.assertEqual(diagnostics("#include <rondo/core.hpp>\nconstexpr int BLOCK_SIZE = 1;"), "")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
