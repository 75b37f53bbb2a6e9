#pragma once

#include <rondo/core.hpp>
#include <rondo/fs/copy_file.hpp>
#include <rondo/fs/directory.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/open.hpp>
#include <rondo/fs/operations.hpp>
#include <rondo/fs/replace.hpp>
#include <rondo/fs/send_file.hpp>
#include <rondo/fs/status.hpp>
#include <rondo/fs/temporary.hpp>
#include <rondo/fs/watcher.hpp>
#include <rondo/fs/whole_file.hpp>
