// The workloads of ../src on oneTBB, with the same arguments, output and results.

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/parallel_reduce.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <deque>
#include <functional>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// callgrind counts between these two, which it knows by name.
[[gnu::noinline]] void rounds_begin() { asm volatile("nop"); }
[[gnu::noinline]] void rounds_end() { asm volatile("nop; nop"); }

namespace {

using std::size_t;
using std::uint32_t;
using std::uint64_t;
using Clock = std::chrono::steady_clock;
using Work = std::function<uint64_t()>;

void measure(std::chrono::milliseconds at_least, const Work &work) {
    const uint64_t result = work();
    const auto begun = Clock::now();
    std::vector<double> times;
    rounds_begin();
    while (times.empty() || Clock::now() - begun < at_least) {
        const auto start = Clock::now();
        if (work() != result) {
            throw std::runtime_error("the rounds disagree");
        }
        times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    rounds_end();
    std::sort(times.begin(), times.end());
    std::cout << "{\"result\": " << result << ", \"seconds\": " << times[times.size() / 2] << "}\n";
}

template <typename A, typename B> uint64_t join_and_add(const A &a, const B &b) {
    uint64_t first = 0;
    uint64_t second = 0;
    // oneTBB runs the last function at once and offers the others.
    tbb::parallel_invoke([&] { second = b(); }, [&] { first = a(); });
    return first + second;
}

uint64_t mix(uint64_t value) {
    value += 0x9E3779B97F4A7C15;
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    return value ^ (value >> 31);
}

[[gnu::noinline]] uint64_t churn(uint64_t value, uint64_t steps) {
    for (uint64_t step = 0; step < steps; ++step) {
        value = mix(value);
    }
    return value;
}

uint64_t fib(uint32_t n) {
    return n < 2 ? n : join_and_add([n] { return fib(n - 1); }, [n] { return fib(n - 2); });
}

struct Node {
    uint64_t value = 0;
    std::unique_ptr<Node> left, right;
};

std::unique_ptr<Node> full_tree(uint32_t levels) {
    auto left = levels > 1 ? full_tree(levels - 1) : nullptr;
    auto right = levels > 1 ? full_tree(levels - 1) : nullptr;
    auto node = std::make_unique<Node>();
    node->value = levels;
    node->left = std::move(left);
    node->right = std::move(right);
    return node;
}

uint64_t tree_sum(const Node &node) {
    if (!node.left) {
        return node.value;
    }
    return node.value +
           join_and_add([&] { return tree_sum(*node.left); }, [&] { return tree_sum(*node.right); });
}

uint64_t passes(const Node &tree, uint32_t doublings) {
    const auto half = [&] { return passes(tree, doublings - 1); };
    return doublings == 0 ? tree_sum(tree) : join_and_add(half, half);
}

struct Board {
    uint32_t all, columns, rising, falling;
};

uint64_t queens(Board board, uint32_t choices) {
    if (choices == 0) {
        return board.columns == board.all ? 1 : 0;
    }
    const uint32_t queen = choices & -choices;
    const Board next{board.all, board.columns | queen, (board.rising | queen) << 1,
                     (board.falling | queen) >> 1};
    const uint32_t free = board.all & ~(next.columns | next.rising | next.falling);
    return join_and_add([&] { return queens(next, free); }, [&] { return queens(board, choices ^ queen); });
}

void quicksort(uint32_t *values, size_t length) {
    if (length <= 32) {
        std::sort(values, values + length);
        return;
    }
    const uint32_t pivot = values[length - 1];
    size_t low = 0;
    for (size_t i = 0; i + 1 < length; ++i) {
        const bool smaller = values[i] < pivot;
        std::swap(values[i], values[low]);
        low += smaller ? 1 : 0;
    }
    std::swap(values[low], values[length - 1]);
    tbb::parallel_invoke([=] { quicksort(values + low + 1, length - low - 1); },
                         [=] { quicksort(values, low); });
}

Work sorting(uint32_t size) {
    std::vector<uint32_t> unsorted(size);
    for (uint32_t i = 0; i < size; ++i) {
        unsorted[i] = static_cast<uint32_t>(mix(i));
    }
    return [unsorted, values = unsorted]() mutable {
        values = unsorted;
        quicksort(values.data(), values.size());
        uint64_t digest = 0;
        for (size_t i = 0; i < values.size(); i += 997) {
            digest = mix(digest ^ values[i]) >> 12;
        }
        return digest;
    };
}

uint64_t subtrees(uint64_t parent, uint32_t first, uint32_t end) {
    if (end - first == 1) {
        const uint64_t node = churn(parent ^ first, 8);
        return 1 + (node % 1000 < 124 ? subtrees(node, 0, 8) : 0);
    }
    const uint32_t middle = (first + end) / 2;
    return join_and_add([=] { return subtrees(parent, first, middle); },
                        [=] { return subtrees(parent, middle, end); });
}

uint64_t skewed_loop(uint32_t size) {
    const auto add = [size](const tbb::blocked_range<uint64_t> &items, uint64_t sum) {
        for (uint64_t i = items.begin(); i < items.end(); ++i) {
            const uint64_t place = i * 32 / size;
            sum += churn(i, place * place * place / 16) >> 40;
        }
        return sum;
    };
    return tbb::parallel_reduce(tbb::blocked_range<uint64_t>(0, size), uint64_t{0}, add, std::plus<>());
}

std::chrono::nanoseconds thread_cpu_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

uint64_t leaf() {
    const auto end = thread_cpu_time() + std::chrono::milliseconds(20);
    while (thread_cpu_time() < end) {
    }
    return 1;
}

uint64_t chain(uint32_t leaves) {
    return leaves == 1 ? leaf() : join_and_add([leaves] { return chain(leaves - 1); }, leaf);
}

// A flow graph that is built once.
class Wavefront {
  public:
    explicit Wavefront(size_t side) : side(side), text(2 * side * TILE), bottoms(side), rights(side) {
        for (size_t i = 0; i < text.size(); ++i) {
            text[i] = static_cast<std::uint8_t>(mix(i) % 4);
        }
        for (size_t i = 0; i < side * side; ++i) {
            nodes.emplace_back(graph, [this, i, side](const Message &) { tile(i / side, i % side); });
            if (i % side > 0) {
                tbb::flow::make_edge(nodes[i - 1], nodes[i]);
            }
            if (i >= side) {
                tbb::flow::make_edge(nodes[i - side], nodes[i]);
            }
        }
    }

    uint64_t run() {
        nodes.front().try_put(Message());
        graph.wait_for_all();
        return bottoms.back().cells[TILE];
    }

  private:
    static constexpr size_t TILE = 32;
    using Message = tbb::flow::continue_msg;
    struct alignas(64) Edge {
        std::array<uint32_t, TILE + 1> cells{};
    };

    [[gnu::noinline]] void tile(size_t row, size_t column) {
        auto cells = row == 0 ? Edge().cells : bottoms[column].cells;
        auto &right = rights[row].cells;
        const std::uint8_t *down = &text[row * TILE];
        const std::uint8_t *across = &text[(side + column) * TILE];
        for (size_t i = 0; i < TILE; ++i) {
            uint32_t left = column == 0 ? 0 : right[i];
            uint32_t diagonal = std::exchange(cells[0], left);
            for (size_t j = 0; j < TILE; ++j) {
                const uint32_t matched = down[i] == across[j] ? 1 : 0;
                left = diagonal + (matched | (left - diagonal) | (cells[j + 1] - diagonal));
                diagonal = std::exchange(cells[j + 1], left);
            }
            right[i] = left;
        }
        bottoms[column].cells = cells;
    }

    size_t side;
    std::vector<std::uint8_t> text;
    std::vector<Edge> bottoms, rights;
    tbb::flow::graph graph;
    std::deque<tbb::flow::continue_node<Message>> nodes;
};

Work prepare(const std::string &workload, uint32_t size) {
    if (workload == "fib") {
        return [size] { return fib(size); };
    }
    if (workload == "tree-sum" || workload == "tree-sum-large") {
        const uint32_t levels = workload == "tree-sum" ? std::min(size, 15U) : size;
        const std::shared_ptr<Node> tree = full_tree(levels);
        return [tree, doublings = size - levels] { return passes(*tree, doublings); };
    }
    if (workload == "queens") {
        return [all = (1U << size) - 1] { return queens(Board{all, 0, 0, 0}, all); };
    }
    if (workload == "quicksort") {
        return sorting(size);
    }
    if (workload == "uts") {
        return [size] { return subtrees(1, 0, size); };
    }
    if (workload == "skewed-loop") {
        return [size] { return skewed_loop(size); };
    }
    if (workload == "chain") {
        return [size] { return chain(size); };
    }
    if (workload == "wavefront") {
        return [table = std::make_shared<Wavefront>(size)] { return table->run(); };
    }
    throw std::runtime_error("there is no workload " + workload);
}

} // namespace

int main(int argc, char **argv) {
    try {
        const std::vector<std::string> args(argv + 1, argv + argc);
        if (args.size() != 5 || args[0] != "tbb") {
            throw std::runtime_error("usage: workloads tbb WORKLOAD THREADS SIZE MILLISECONDS");
        }
        const tbb::global_control threads(tbb::global_control::max_allowed_parallelism, std::stoul(args[2]));
        const tbb::global_control stack(tbb::global_control::thread_stack_size, size_t{32} << 20);
        const auto size = static_cast<uint32_t>(std::stoul(args[3]));
        measure(std::chrono::milliseconds(std::stoul(args[4])), prepare(args[1], size));
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
    return 0;
}
