// Counter-based random numbers: Threefry-4x32-20 (Salmon, Moraes, Dror and Shaw, 2011), with one
// counter in each lane.
//
// The generator has no state. Its key is (seed, stream), and its counter says which step and
// particle a number is for. So a number does not depend on the thread or the order in which it is
// drawn.
#pragma once

#include "simd/vector.hpp"

namespace rhoflow::RHOFLOW_ISA {

using Word = std::uint32_t;
using Words = Vector<Word>;

// Replaces the four words of each lane's counter by four random words.
RHOFLOW_INLINE void threefry(std::uint64_t seed, Stream stream, Words (&x)[4]) {
    constexpr int rotations[8][2] = {{10, 26}, {11, 21}, {13, 27}, {23, 5},
                                     {6, 20},  {17, 11}, {25, 10}, {18, 20}};
    Word key[5] = {Word(seed), Word(seed >> 32), Word(stream), 0, 0x1BD11BDA};
    key[4] ^= key[0] ^ key[1] ^ key[2] ^ key[3];
    const auto inject = [&](Word turn) RHOFLOW_INLINE_LAMBDA {
        RHOFLOW_UNROLL
        for (Word i = 0; i < 4; ++i) x[i] += Words(key[(turn + i) % 5] + (i == 3 ? turn : 0));
    };
    const auto mix = [&](int to, int from, int rotation) RHOFLOW_INLINE_LAMBDA {
        x[to] += x[from];
        x[from] = rotl(x[from], rotation) ^ x[to];
    };
    inject(0);
    _Pragma("GCC unroll 20") for (int round = 0; round < 20; ++round) {
        mix(0, round % 2 ? 3 : 1, rotations[round % 8][0]);
        mix(2, round % 2 ? 1 : 3, rotations[round % 8][1]);
        if (round % 4 == 3) inject(Word(round / 4 + 1));
    }
}

// Writes `words_per_draw` words of 64 bits. The counter (i, 0, draw) gives words 2i and 2i + 1.
inline void random_words(std::uint64_t seed, Stream stream, std::uint64_t draw,
                         std::uint64_t* words) {
    for (Index first = 0; first < words_per_draw / 2; first += lanes<Word>) {
        Words x[4] = {lane_numbers<Word>() + Word(first), Words(Word(0)), Words(Word(draw)),
                      Words(Word(draw >> 32))};
        threefry(seed, stream, x);
        alignas(vector_alignment) Word parts[4][lanes<Word>];
        for (int i = 0; i < 4; ++i) store(parts[i], x[i]);
        for (Index lane = 0; lane < lanes<Word>; ++lane)
            for (int i = 0; i < 2; ++i)
                words[2 * (first + lane) + i] =
                    std::uint64_t(parts[2 * i + 1][lane]) << 32 | parts[2 * i][lane];
    }
}

// Writes four standard normals for each lane of a block, as normals[4][lane]. A lane's owner, which
// is usually a particle, is first + lane, and its counter is (min(owner, last), quartet, step). So
// spare lanes repeat the last owner. The method is Box and Muller's, with 24 bits for the angle and
// 40 for the radius, which lets the tails reach 7.5 standard deviations.
template <class T>
void normal_quartets(std::uint64_t seed, Stream stream, std::uint64_t step, Word quartet,
                     Word first, Word last, T* normals) {
    using V = Vector<T>;
    constexpr Index B = block_size<T>;
    alignas(vector_alignment)
        std::int32_t fields[2][3][B]; // for each pair of normals: the radius's high and low bits,
                                      // and the angle's
    for (Index lane = 0; lane < B; lane += lanes<Word>) {
        Words x[4] = {min(lane_numbers<Word>() + Word(first + lane), Words(last)), Words(quartet),
                      Words(Word(step)), Words(Word(step >> 32))};
        threefry(seed, stream, x);
        for (int pair = 0; pair < 2; ++pair) {
            const Words a = x[2 * pair], b = x[2 * pair + 1];
            const Words parts[3] = {a >> 8, (a & Word(255)) << 8 | (b & Word(255)), b >> 8};
            for (int i = 0; i < 3; ++i)
                store(fields[pair][i] + lane, xsimd::bitwise_cast<std::int32_t>(parts[i]));
        }
    }
    for (int pair = 0; pair < 2; ++pair)
        for (Index lane = 0; lane < B; lane += lanes<T>) {
            const auto field = [&](int i) { return V::load_unaligned(fields[pair][i] + lane); };
            const V uniform = fma(field(1) + T(0.5), V(T(0x1p-40)), field(0) * T(0x1p-24));
            const V radius = sqrt(T(-2) * log(uniform));
            const auto [sine, cosine] =
                sincos((field(2) - T(0x1p23 - 0.5)) * T(6.283185307179586477 * 0x1p-24));
            store(normals + 2 * pair * B + lane, radius * cosine);
            store(normals + (2 * pair + 1) * B + lane, radius * sine);
        }
}

// A standard normal for each weight of one block, whose particles are numbered from `first` on and
// at most `last`. They are drawn for four columns at a time, so columns should be read in order.
template <class T> class BlockNormals {
  public:
    RHOFLOW_INLINE BlockNormals(std::uint64_t seed, Stream stream, std::uint64_t step, Index first,
                                Index last)
        : seed_(seed), step_(step), stream_(stream), first_(Word(first)), last_(Word(last)) {}

    // Returns the vector of normals at this offset in the block.
    RHOFLOW_INLINE Vector<T> operator()(Index at) {
        if (quartet_ != at / at_once) {
            quartet_ = at / at_once;
            normal_quartets(seed_, stream_, step_, Word(quartet_), first_, last_, normals_);
        }
        return load(normals_ + at % at_once);
    }

  private:
    static constexpr Index at_once = 4 * block_size<T>;
    alignas(vector_alignment) T normals_[at_once];
    std::uint64_t seed_, step_;
    Stream stream_;
    Word first_, last_;
    Index quartet_ = -1; // the one that `normals_` holds
};

} // namespace rhoflow::RHOFLOW_ISA
