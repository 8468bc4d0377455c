// Usage: server PLAN WORKERS < requests
//
// A request is a line with a name and then the input's values. Its answer is a line with that name
// and the class. The workers share the plan's weights, and each has one arena for as long as it
// lives.

#include <nncc/runtime.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <iterator>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

/// Turns the C API's status and message into an exception.
template <typename Function, typename... Arguments>
static void call(Function function, Arguments... arguments) {
  nncc_error error;
  if (function(arguments..., &error) != NNCC_OK)
    throw std::runtime_error(error.message);
}

static bool receive(std::string &request) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  return static_cast<bool>(std::getline(std::cin, request));
}

static void answer(const std::string &name, const std::string &result) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  std::cout << name << ' ' << result << '\n' << std::flush;
}

static void serve(const nncc_plan *plan) {
  nncc_instance_options options{};
  options.threads = 1; // The requests are what runs in parallel.
  nncc_instance *instance = nullptr;
  call(nncc_instance_create_with, plan, &options, &instance);
  std::unique_ptr<nncc_instance, void (*)(nncc_instance *)> owner(instance, nncc_instance_destroy);

  std::vector<float> input, scores(nncc_plan_output(plan, 0, 0)->bytes / sizeof(float));
  call(nncc_instance_bind_output, instance, 0, 0, scores.data(), scores.size() * sizeof(float));
  for (std::string request, name; receive(request);) {
    std::istringstream words(request);
    words >> name;
    input.assign(std::istream_iterator<float>(words), {});
    try {
      call(nncc_instance_bind_input, instance, 0, 0, input.data(), input.size() * sizeof(float));
      call(nncc_instance_run, instance, 0);
      answer(name, std::to_string(std::max_element(scores.begin(), scores.end()) - scores.begin()));
    } catch (const std::runtime_error &error) {
      answer(name, std::string("error: ") + error.what());
    }
  }
}

int main(int argc, char **argv) try {
  if (argc != 3)
    throw std::invalid_argument("usage: server PLAN WORKERS < requests");
  std::cin.tie(nullptr);
  nncc_plan *plan = nullptr;
  call(nncc_plan_open, argv[1], &plan);
  std::unique_ptr<nncc_plan, void (*)(nncc_plan *)> owner(plan, nncc_plan_close);

  std::vector<std::future<void>> workers(std::stoi(argv[2]));
  for (auto &worker : workers)
    worker = std::async(std::launch::async, serve, plan);
  for (auto &worker : workers)
    worker.get();
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
