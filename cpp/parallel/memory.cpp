#include "parallel/memory.hpp"

#include <cstdlib>
#include <new>
#include <sys/mman.h>

#include "parallel/team.hpp"

namespace rhoflow {

namespace {

// A thread's large allocations that are no longer in use. They are kept for a later call of the
// same shape, since fresh pages must be cleared by the system. A request for any other large size
// frees them all.
struct Spares {
    std::vector<std::pair<Index, void*>> allocations; // the size and address of each
    Index bytes = 0;

    void drop() {
        for (const auto& [size, memory] : allocations) std::free(memory);
        allocations.clear(), bytes = 0;
    }
    ~Spares() { drop(); }
};
thread_local Spares spares;

} // namespace

void* allocate(Index bytes) {
    if (bytes >= machine::least_spare_allocation) {
        const auto spare =
            std::ranges::find(spares.allocations, bytes, &std::pair<Index, void*>::first);
        if (spare != spares.allocations.end()) {
            void* memory = spare->second;
            spares.allocations.erase(spare), spares.bytes -= bytes;
            return memory;
        }
        spares.drop();
    }
    const Index unit = bytes >= 2 * machine::huge_page ? machine::huge_page : machine::line_pair;
    void* memory = std::aligned_alloc(unit, round_up(bytes, unit));
    if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (unit == machine::huge_page) madvise(memory, round_up(bytes, unit), MADV_HUGEPAGE);
#endif
    return memory;
}

void release(void* memory, Index bytes) {
    if (bytes < machine::least_spare_allocation ||
        spares.bytes + bytes > machine::most_spare_memory)
        return std::free(memory);
    spares.allocations.emplace_back(bytes, memory), spares.bytes += bytes;
}

} // namespace rhoflow
