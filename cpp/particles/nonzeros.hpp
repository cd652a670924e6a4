// Where the nonzero inputs of a sparse data set lie, and their lists for one tile of samples.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "parallel/matrix.hpp"
#include "simd/network_data.hpp"

namespace rhoflow {

// Sample s is nonzero in the columns from columns[starts[s]] to before columns[starts[s + 1]]. The
// values stay in the data set's own array.
struct Nonzeros {
    std::vector<Index> starts;
    std::vector<std::int32_t> columns;

    // Whether products by indices cost less than dense ones, for this many blocks of particles. The
    // lists are made once for all the blocks, so one or two blocks need sparser inputs than many
    // do.
    bool repay_listing(Index dim, Index blocks) const {
        constexpr double term_cost = 4, listing_cost = 40; // of one nonzero, in dense terms
        const double entries = double(starts.size() - 1) * double(dim);
        const double dense_cost = entries * double(blocks);
        return double(columns.size()) * (term_cost * double(blocks) + listing_cost) <= dense_cost;
    }
};

// Finds the nonzero entries of x, or returns null if a dense product suits it better. Of a matrix
// that has no zeros it reads only a sixteenth.
template <class T> std::shared_ptr<const Nonzeros> find_nonzeros(Matrix<T> x) {
    // A term by index costs about as much as four dense ones, and has to be listed for each tile.
    constexpr Index entries_for_a_nonzero = 16, least_dim = 32;
    const Index dim = x.columns;
    if (dim < least_dim || dim >= std::numeric_limits<std::int32_t>::max()) return nullptr;
    Index count = 0;
    for (Index s = 0; s < x.rows; ++s) {
        std::int32_t in_row = 0;
        for (Index k = 0; k < dim; ++k) in_row += x.data[s * dim + k] != 0;
        count += in_row;
        if (count * entries_for_a_nonzero > x.rows * dim) return nullptr;
    }

    const auto found = std::make_shared<Nonzeros>();
    found->starts.reserve(x.rows + 1), found->columns.reserve(count);
    found->starts.push_back(0);
    for (Index s = 0; s < x.rows; ++s) {
        const T* row = x.data + s * dim;
        for (Index k = 0; k < dim; ++k)
            if (row[k] != 0) found->columns.push_back(std::int32_t(k));
        found->starts.push_back(Index(found->columns.size()));
    }
    return found;
}

// Holds `Tile::by_sample` and `Tile::by_input`, for one tile at a time.
template <class T> class TileNonzeros {
  public:
    // Lists the nonzero entries of the chosen rows of x, which is (samples, dim), and points the
    // tile at the lists. With a bias, each sample has one more input, which is 1.
    template <class Stored>
    void read(const Nonzeros& nonzeros, const Stored* x, Index dim, bool bias,
              std::span<const Index> chosen, Tile<T>& tile) {
        sample_starts_.assign(1, 0), by_sample_.clear();
        for (const Index s : chosen) {
            for (Index at = nonzeros.starts[s]; at < nonzeros.starts[s + 1]; ++at) {
                const std::int32_t k = nonzeros.columns[at];
                by_sample_.push_back({k, T(x[s * dim + k])});
            }
            if (bias) by_sample_.push_back({std::int32_t(dim), T(1)});
            sample_starts_.push_back(Index(by_sample_.size()));
        }
        transpose(bias ? dim + 1 : dim);
        tile.by_sample = {sample_starts_.data(), by_sample_.data()};
        tile.by_input = {input_starts_.data(), by_input_.data()};
    }

  private:
    using Entry = typename SparseRows<T>::Entry;

    // This is a counting sort. Each input's start is first set to its end, and moves back as its
    // entries are placed, from the last sample to the first.
    void transpose(Index inputs) {
        input_starts_.assign(inputs + 1, 0), by_input_.resize(by_sample_.size());
        for (const Entry& entry : by_sample_) ++input_starts_[entry.column];
        std::partial_sum(input_starts_.begin(), input_starts_.end(), input_starts_.begin());
        for (Index s = Index(sample_starts_.size()) - 2; s >= 0; --s)
            for (Index at = sample_starts_[s]; at < sample_starts_[s + 1]; ++at) {
                const Entry entry = by_sample_[at];
                by_input_[--input_starts_[entry.column]] = {std::int32_t(s), entry.value};
            }
    }

    std::vector<Index> sample_starts_, input_starts_;
    std::vector<Entry> by_sample_, by_input_;
};

} // namespace rhoflow
