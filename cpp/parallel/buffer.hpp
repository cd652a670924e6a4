// `Buffer`, an array that owns its memory, and a parallel loop over its entries.
#pragma once

#include <memory>

#include "parallel/memory.hpp"
#include "parallel/team.hpp"

namespace rhoflow {

// An array that is aligned for SIMD and shares no cache line with another. Large ones are filled
// and copied in parallel, so that a page is first touched by a thread that will use it.
template <class T> class Buffer {
  public:
    Buffer() = default;

    // The entries are left uninitialised.
    explicit Buffer(Index size) : size_(size) {
        const Index bytes = std::max<Index>(size, 1) * Index(sizeof(T));
        data_ = {static_cast<T*>(allocate(bytes)), Release{bytes}};
    }

    Buffer(Index size, T value) : Buffer(size) {
        parallel_for(size, copy_work,
                     [&](Range own) { std::fill(data() + own.begin, data() + own.end, value); });
    }

    // Becomes a copy of `other`, and allocates only if their sizes differ.
    void assign(const Buffer& other) {
        if (size_ != other.size_) *this = Buffer(other.size_);
        parallel_for(size_, copy_work, [&](Range own) {
            std::copy(other.data() + own.begin, other.data() + own.end, data() + own.begin);
        });
    }

    Index size() const { return size_; }
    T* data() { return data_.get(); }
    const T* data() const { return data_.get(); }
    T& operator[](Index at) { return data_.get()[at]; }
    const T& operator[](Index at) const { return data_.get()[at]; }

  private:
    static constexpr double copy_work = sizeof(T) / 16.0; // in vector operations, for each entry
    struct Release {
        Index bytes;
        void operator()(T* data) const { release(data, bytes); }
    };
    std::unique_ptr<T, Release> data_;
    Index size_ = 0;
};

// Calls body(i) for each index of `array`, in parallel and in a loop that the compiler vectorises.
// The array gives only the count. No call may read or write what another call writes.
template <class T, class Body> void for_each_entry(const Buffer<T>& array, Body body) {
    parallel_for(array.size(), sizeof(T) / 4.0, [&](Range own) {
        const Body local = body; // a copy that no store can alias, so that the loop is vectorised
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
        for (Index i = own.begin; i < own.end; ++i) local(i);
    });
}

} // namespace rhoflow
