// Arrays that SIMD and threads can share: aligned, and first touched by the thread that fills them.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>
#include <sys/mman.h>

#include "parallel/team.hpp"

namespace rhoflow {

// No two buffers share a cache line, or the pair of lines that a processor fetches together.
inline constexpr Index alignment = 128;

template <class T> class Buffer {
  public:
    Buffer() = default;

    // Uninitialised.
    explicit Buffer(Index size) : size_(size) {
        constexpr Index huge_page = 2 << 20;
        const Index bytes = std::max<Index>(size, 1) * Index(sizeof(T));
        const Index unit = bytes >= 2 * huge_page ? huge_page : alignment;
        data_.reset(static_cast<T*>(std::aligned_alloc(unit, round_up(bytes, unit))));
        if (!data_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
        if (unit == huge_page) madvise(data_.get(), round_up(bytes, unit), MADV_HUGEPAGE);
#endif
    }

    Buffer(Index size, T value) : Buffer(size) {
        parallel_for(size, copy_work,
                     [&](Range own) { std::fill(data() + own.begin, data() + own.end, value); });
    }

    void assign(const Buffer& other) {
        if (size_ != other.size_) *this = Buffer(other.size_);
        parallel_for(size_, copy_work, [&](Range own) {
            std::copy(other.data() + own.begin, other.data() + own.end, data() + own.begin);
        });
    }

    Index size() const { return size_; }
    T* data() const { return data_.get(); }
    T& operator[](Index at) const { return data_.get()[at]; }

  private:
    static constexpr double copy_work = sizeof(T) / 16.0;
    struct Free {
        void operator()(T* data) const { std::free(data); }
    };
    std::unique_ptr<T, Free> data_;
    Index size_ = 0;
};

} // namespace rhoflow
