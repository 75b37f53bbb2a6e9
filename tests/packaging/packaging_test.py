"""Builds and runs a user's program in each way that rondo can be added to a project."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SOURCES = [HERE / "server.cpp", HERE / "all_headers.cpp"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]

MESON_PROJECT = """project('app', 'cpp', default_options: ['cpp_std=c++20', 'debug=false'])
executable('app', 'server.cpp', dependencies: dependency('rondo'))
"""
CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(app CXX)
find_package(rondo 0.1 REQUIRED)
add_executable(app server.cpp)
target_link_libraries(app PRIVATE rondo::rondo)
"""


def call(*command, **options):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False,
                         **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


class Packaging(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """Makes a repository of the tree as it is, an archive of that, and an installation."""
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.top = Path(folder.name)
        cls.repository, build, cls.prefix = cls.top / "rondo", cls.top / "build", cls.top / "prefix"
        shutil.copytree(ROOT, cls.repository, ignore=shutil.ignore_patterns(".git", "build*"))
        git = ["git", "-C", cls.repository, "-c", "user.name=test", "-c", "user.email=test@invalid",
               "-c", "commit.gpgsign=false"]
        for words in [["init"], ["add", "."], ["commit", "-m", "A copy"]]:
            call(*git, *words)
        call("meson", "setup", build, cls.repository, "-Dtests=disabled", "--prefix", cls.prefix)
        call("meson", "install", "-C", build, "--no-rebuild")
        call("meson", "dist", "-C", build, "--no-tests", "--formats", "gztar")
        (cls.archive,) = (build / "meson-dist").glob("*.tar.gz")

    def project(self, files):
        folder = Path(tempfile.mkdtemp(dir=self.top))
        shutil.copy(SOURCES[0], folder)
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        return folder

    def check_wrap(self, wrap):
        folder = self.project({"meson.build": MESON_PROJECT,
                               "subprojects/rondo.wrap": wrap + "[provide]\nrondo = rondo_dep\n"})
        said = call("meson", "setup", "build", "--force-fallback-for=rondo", cwd=folder)
        self.assertNotRegex(said.lower(), "catch2|openssl")
        self.assertIn("Build targets in project: 1", said)
        call("ninja", "-C", folder / "build")
        self.assertEqual(call(folder / "build" / "app"), "served\n")

    def check_compiler(self, *flags):
        program = self.project({}) / "app"
        call("g++", *STRICT, *SOURCES, *flags, "-o", program)
        self.assertEqual(call(program), "served\n")

    def test_a_meson_subproject_from_git(self):
        self.check_wrap(f"[wrap-git]\nurl = file://{self.repository}\nrevision = head\n")

    def test_a_meson_subproject_from_an_archive(self):
        digest = Path(f"{self.archive}.sha256sum").read_text().split()[0]
        self.check_wrap(f"[wrap-file]\ndirectory = {self.archive.name.removesuffix('.tar.gz')}\n"
                        f"source_url = file://{self.archive}\nsource_filename = rondo.tar.gz\n"
                        f"source_hash = {digest}\n")

    def test_installed_through_pkg_config_as_cpp23(self):
        flags = call("pkg-config", "--cflags", "--libs", "rondo",
                     env={**os.environ, "PKG_CONFIG_PATH": str(self.prefix / "share" / "pkgconfig")})
        self.check_compiler("-std=c++23", *flags.split())

    def test_installed_through_cmake(self):
        folder = self.project({"CMakeLists.txt": CMAKE_PROJECT})
        call("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.prefix}", cwd=folder)
        call("ninja", "-C", folder / "build")
        self.assertEqual(call(folder / "build" / "app"), "served\n")

    def test_the_plain_command_line(self):
        self.check_compiler("-std=c++20", "-I", ROOT / "include", "-luring")


if __name__ == "__main__":
    unittest.main()
