#include "parallel/memory.hpp"

#include <cstdlib>
#include <new>
#include <sys/mman.h>

#include "parallel/team.hpp"

namespace rhoflow {

namespace {

constexpr Index huge_page = 2 << 20, least_kept = 128 << 10, most_kept = 128 << 20;

// The system clears every page that it hands out, which can take longer than the work done on it.
// So a thread keeps its large blocks for a call of the same shape, and drops them at any other.
struct Spares {
    std::vector<std::pair<Index, void*>> blocks;
    Index bytes = 0;

    void drop() {
        for (const auto& block : blocks) std::free(block.second);
        blocks.clear(), bytes = 0;
    }
    ~Spares() { drop(); }
};
thread_local Spares spares;

} // namespace

void* allocate(Index bytes) {
    if (bytes >= least_kept) {
        const auto spare = std::ranges::find(spares.blocks, bytes, &std::pair<Index, void*>::first);
        if (spare != spares.blocks.end()) {
            void* block = spare->second;
            spares.blocks.erase(spare), spares.bytes -= bytes;
            return block;
        }
        spares.drop();
    }
    const Index unit = bytes >= 2 * huge_page ? huge_page : alignment;
    void* block = std::aligned_alloc(unit, round_up(bytes, unit));
    if (!block) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (unit == huge_page) madvise(block, round_up(bytes, unit), MADV_HUGEPAGE);
#endif
    return block;
}

void release(void* block, Index bytes) {
    if (bytes < least_kept || spares.bytes + bytes > most_kept) return std::free(block);
    spares.blocks.emplace_back(bytes, block), spares.bytes += bytes;
}

} // namespace rhoflow
