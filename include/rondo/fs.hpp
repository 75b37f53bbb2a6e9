#pragma once

#include <rondo/core.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/open.hpp>
#include <rondo/fs/whole_file.hpp>
