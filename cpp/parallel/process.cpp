#include "parallel/process.hpp"

#ifdef __linux__
#include <cstdio>
#include <cstring>
#include <link.h>
#include <sched.h>
#endif

namespace rhoflow {

#ifdef __linux__

namespace {

constexpr std::size_t most_cores = 8192;
constexpr unsigned forked_without_exec = 0x40; // the kernel's PF_FORKNOEXEC

// Returns how many libraries were loaded before the one that holds this address.
int load_order(ElfW(Addr) address) {
    struct Search {
        ElfW(Addr) address;
        int earlier = 0;
    } search{address};
    const auto visit = [](dl_phdr_info* library, std::size_t, void* data) {
        Search& state = *static_cast<Search*>(data);
        for (int k = 0; k < library->dlpi_phnum; ++k) {
            const auto& segment = library->dlpi_phdr[k];
            const auto offset = state.address - library->dlpi_addr - segment.p_vaddr;
            if (segment.p_type == PT_LOAD && offset < segment.p_memsz) return 1;
        }
        ++state.earlier;
        return 0;
    };
    dl_iterate_phdr(visit, &search);
    return search.earlier;
}

} // namespace

Cores cores_of_thread() {
    Cores cores(most_cores / 8 / sizeof(Cores::value_type));
    sched_getaffinity(0, most_cores / 8, reinterpret_cast<cpu_set_t*>(cores.data()));
    return cores;
}

void move_thread_to(const Cores& cores) {
    sched_setaffinity(0, most_cores / 8, reinterpret_cast<const cpu_set_t*>(cores.data()));
}

bool is_forked_copy() {
    std::FILE* file = std::fopen("/proc/self/stat", "r");
    if (!file) return false;
    char line[256] = {};
    const bool read = std::fread(line, 1, sizeof line - 1, file) > 0;
    std::fclose(file);
    // The flags are the seventh field after the program's name, which is in brackets.
    const char* fields = read ? std::strrchr(line, ')') : nullptr;
    unsigned flags = 0;
    if (fields) std::sscanf(fields, ") %*s %*s %*s %*s %*s %*s %u", &flags);
    return flags & forked_without_exec;
}

bool loaded_before_us(int (*function)()) {
    return load_order(reinterpret_cast<ElfW(Addr)>(function)) <
           load_order(reinterpret_cast<ElfW(Addr)>(load_order));
}

#else

Cores cores_of_thread() { return {}; }
void move_thread_to(const Cores&) {}
bool is_forked_copy() { return false; }
bool loaded_before_us(int (*)()) { return false; }

#endif

} // namespace rhoflow
