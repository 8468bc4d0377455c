#pragma once

#include "runtime/core/Error.h"

#include <CLI/CLI.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace nncc {

/// Splits NAME=VALUE. Without a name, the first part is empty.
inline std::pair<std::string, std::string> splitAssignment(const std::string &argument) {
  size_t equals = argument.find('=');
  if (equals == std::string::npos)
    return {"", argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

/// Ends --help with these commands, and then with `note`.
inline void addExamples(CLI::App &app, std::initializer_list<const char *> commands,
                        const std::string &note = "") {
  std::string footer = "Examples:";
  for (const char *command : commands)
    footer += text("\n  {}", command);
  app.footer(note.empty() ? footer : footer + "\n\n" + note);
  app.get_formatter()->enable_footer_formatting(false);
}

/// Parses the command line and runs `body`. The exit status is its result, 1 if it meets a bad
/// file, or 2 for a bad command line.
template <typename Body>
int runTool(CLI::App &app, int argc, char **argv, Body body) {
  auto report = [](const char *message, int status) {
    std::fprintf(stderr, "error: %s\n", message);
    return status;
  };
  app.set_version_flag("--version", NNCC_VERSION);
  auto afterPrinting = [&](int status) {
    bool hasFailed = std::fflush(stdout) != 0 || std::ferror(stdout);
    return hasFailed
               ? report(text("cannot write to standard output: {}", std::strerror(errno)).c_str(),
                        1)
               : status;
  };
  try {
    app.parse(argc, argv);
    return afterPrinting(body());
  } catch (const CLI::Success &request) {
    return afterPrinting(app.exit(request));
  } catch (const CLI::Error &error) {
    return report(text("{}; see '{} --help'", error.what(), app.get_name()).c_str(), 2);
  } catch (const UsageError &error) {
    return report(error.what(), 2);
  } catch (const std::bad_alloc &) {
    return report("out of memory", 1);
  } catch (const std::exception &error) {
    return report(error.what(), 1);
  }
}

} // namespace nncc
