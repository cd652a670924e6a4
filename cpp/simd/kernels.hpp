// What the rest of the core sees of the SIMD layer: plain structs and a table of functions.
//
// Every instruction set compiles this header, and the linker would keep just one copy of any
// function defined here. So it holds data only: no member functions, no standard containers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rhoflow {

using Index = std::ptrdiff_t;

struct Range {
    Index begin, end;
};

// The built-in activations: each one's name, and its type in activations.hpp.
#define RHOFLOW_ACTIVATIONS(EACH)                                                                  \
    EACH(relu, Relu)                                                                               \
    EACH(leaky_relu, LeakyRelu)                                                                    \
    EACH(tanh, Tanh)                                                                               \
    EACH(erf, Erf)                                                                                 \
    EACH(sigmoid, Sigmoid)                                                                         \
    EACH(softplus, Softplus)                                                                       \
    EACH(gelu, Gelu)                                                                               \
    EACH(silu, Silu)                                                                               \
    EACH(sin, Sin)                                                                                 \
    EACH(linear, Linear)

#define RHOFLOW_ENUMERATOR(name, Type) name,
enum class Function {
    RHOFLOW_ACTIVATIONS(RHOFLOW_ENUMERATOR) //
    piecewise,
    radial, // of |x - w|, not of w . x + b
    arc_cosine,
    arc_sine
};

enum class Loss { square, logistic, softmax, correlation };

// Piecewise polynomials. Piece p covers (left[p], left[p + 1]] and is a polynomial in
// (z - centre[p]) * scale[p]. The table's rows are left, centre, scale, then the coefficients from
// the highest power down. Rows are `stride` long, a power of two, and `left` is padded with +inf.
template <class T> struct Pieces {
    const T* table;
    Index count, stride;
    int degree;
    T reach;         // the value is NaN where |z| > reach,
    T* out_of_reach; // and one such |z| is written here
};
inline constexpr Index least_piece_stride = 32;

// sigma(z) = constant + slope z + sum over k of bends[k] relu(z - knots[k]). Each relu is replaced
// by z - knots[k] where its gate is open and by 0 where it is shut, on whichever side z lies.
using GateBits = std::uint16_t; // one for each lane of a block of doubles
struct Gates {
    double constant, slope;
    const double *knots, *bends;
    Index knot_count, samples;
    const GateBits* open; // [block][sample][knot]
};

template <class T> struct Activation {
    Function function;
    Pieces<T> pieces;
    T precision;                  // a radial unit's 1 / scale^2
    const Gates* gates = nullptr; // for the stages of flow_stages.hpp
};

// Particles lie along the SIMD lanes, `Kernels::block_size` at a time: theta[block][row][lane],
// with the rows a, w, b. Spare lanes hold massless copies of the last particle.
template <class T> struct Model {
    Index width, outputs, dim;
    Index inputs;     // dim, and one more if there is a bias
    Index parameters; // outputs + inputs
    const T* theta;
    const T* scaled_masses; // alpha * mass, [block][lane]
    Activation<T> activation;
    const T* direction; // of a change in theta, for the stages of tangent.hpp
};

// Write access to a model's particles, for the kernels that move them.
template <class T> struct Weights {
    T* theta;
    T* carry = nullptr; // in SGD, what rounding took from the updates of theta; see carry.hpp
};
template <class T> inline constexpr bool carries_rounding = sizeof(T) == 4;

// A few samples. A row of x ends in a 1 if there is a bias. Whatever has a number for each sample
// and output (y, predictions, residuals) is laid out [output][stride]. Softmax labels are one-hot.
template <class T> struct Tile {
    Index count, x_stride, stride;
    const T* x;
    const T* y;
    Index first_sample = 0; // of the data
};

// One block's activations on a tile, [sample][lane].
template <class T> struct Activity {
    T* values;
    T* slopes;
    T* moves = nullptr;         // along a direction: the change in z,
    T* bends = nullptr;         // and that in the slope
    bool keeps_changes = false; // if not, each block's overwrite the last one's
};

// A prediction or a position this large is a blow-up: a sum of its squares is about to overflow.
template <class T> inline constexpr T blow_up_limit = sizeof(T) == 4 ? T(1e15) : T(1e100);

// Sums over samples.
struct Score {
    double loss, correct;
    double magnitude; // of |f|, over outputs too
};

// The parts of a particle, as indices into arrays that have an entry for each.
inline constexpr int part_a = 0, part_w = 1, part_b = 2, parts_per_particle = 3;

// How each part moves. A frozen part has rate 0.
template <class T> struct Motion {
    T rate[parts_per_particle], decay[parts_per_particle];
    const T* radius; // |w| at the start, [block][lane]; null unless w stays on its sphere
};

enum class Rule { plain, momentum, adam };

struct Optimizer {
    Rule rule;
    double beta1, beta2, epsilon;
};

struct Step {
    std::uint64_t seed, number;
    Index first; // particle, in the whole network
    double size; // epsilon * xi(t)
    double temperature;
    Optimizer optimizer;
    double first_bias, second_bias; // Adam's 1 - beta^(number + 1)
};

// A block of batch-1 steps, as seen by one thread.
template <class T> struct Online {
    Loss loss;
    T inverse_alpha;
    std::uint64_t first_step;
    const double* sizes; // one for each sample of the tile
    const Index* group_starts;
    Index groups;
    Range own_groups;
    bool products; // w is updated once, at the end
    T* workspace;  // for each block: two rows, those updated at each step, and one for each product
    Index workspace_step;
    T* partials; // the groups' shares of a prediction, [group][output]
    void (*exchange)(void* port, T* partials); // brings in the others'; null if there are none
    void* port;
    T limit; // a larger prediction is a blow-up
};
inline constexpr Index most_online_steps = 16, most_direct_inputs = 10;

// The sources of a Hermite series; see series.hpp.
template <class T> struct Series {
    Index dim, degree, stride;
    const T* directions;   // [source][dim]
    const T* coefficients; // [source][stride]
    const T* weights;      // [source]
    T negligible;          // powers of a correlation below this are left out
};

enum class Stream : std::uint32_t { samples = 1, shuffle, noise, inputs, labels, walk, choices };

// The stages of the tile kernel that work on particles.
template <class T> struct Stages {
    void (*predict)(const Model<T>&, const Tile<T>&, Range blocks, Activity<T>, Index activity_step,
                    T* scratch, T* partial);
    void (*reactivate)(const Model<T>&, const Tile<T>&, Index block, Activity<T>);
    void (*pull_back)(const Model<T>&, const Tile<T>&, Index block, Activity<T>, const T* u,
                      bool inner, bool accumulate, T* scratch, T* velocity);
};

// Some blocks' activations, `step` apart, or just their signs.
template <class T> struct KeptSigns {
    const T* first;
    Index step;
    bool as_bits;
};

// Those for a slope that has two values; see signs.hpp. They are null where they would not pay.
template <class T> struct SignStages {
    decltype(Stages<T>::predict) predict;
    void (*pull_back)(const Model<T>&, const Tile<T>&, Range blocks, KeptSigns<T>, const T* u,
                      bool accumulate, T* scratch, T* velocities);
    void (*finish)(const Model<T>&, Index block, T* velocity);
};

template <class T> struct Kernels {
    Index block_size; // particles in a block
    Index pass;       // samples that the multiply takes at once

    // The tile kernel; see tile.hpp.
    Stages<T> stages;
    SignStages<T> signs;
    Stages<T> for_flow; // in double only; see flow_stages.hpp
    void (*reduce)(const Tile<T>&, Index outputs, const T* partials, Index groups, T* f);
    void (*residual)(Loss, const Tile<T>&, Index outputs, const T* f, T scale, T* u, Score*,
                     bool with_loss);
    void (*finish_radial)(const Model<T>&, Index block, T* velocity);

    // From a block's velocity to its motion; see descent.hpp.
    void (*drift)(const Model<T>&, const Motion<T>&, Index block, T* velocity);
    void (*descend)(const Model<T>&, const Motion<T>&, const Step&, Index block, Weights<T>,
                    const T* drift, T* moments);
    void (*constrain)(const Model<T>&, const Motion<T>&, Index block, Weights<T>);

    // Returns the number of steps taken before a blow-up; see online.hpp.
    Index (*online)(const Model<T>&, const Motion<T>&, const Tile<T>&, const Online<T>&, Weights<T>,
                    T* scratch);

    // out[row][lane] = sum over k of scalars[row][k] * block[k][lane]
    void (*product)(Index rows, const T* scalars, Index depth, const T* block, T* out);
    void (*transpose)(Index rows, Index columns, const T* from, Index from_stride, T* to,
                      Index to_stride);
    void (*add_series)(const Series<T>&, Range sources, const T* block, T* scratch, T* sums);
    void (*normal_quartets)(std::uint64_t seed, Stream, std::uint64_t step, std::uint32_t quartet,
                            std::uint32_t first, std::uint32_t last, T* normals);
    void (*evaluate)(const Activation<T>&, int derivative, const T* z, Index count, T* out);
};

inline constexpr Index words_per_draw = 64;

// The same stages for the change along a direction; see tangent.hpp.
template <class T> struct TangentKernels {
    Stages<T> stages;
    void (*residual_change)(Loss, const Tile<T>&, Index outputs, const T* f, T scale, T* u);
};

template <class T> struct GramKernels;
template <class T> struct LangevinKernels;
struct GridKernels;
struct NaturalKernels;
struct FlowKernels;

template <template <class> class Table> struct Precisions {
    Table<float> float32;
    Table<double> float64;
};

// Each table is compiled apart, from a file in tables/.
struct InstructionSet {
    const char* name;
    const Precisions<Kernels>* particles;
    const Precisions<TangentKernels>* tangent;
    const Precisions<GramKernels>* gram;
    const Precisions<LangevinKernels>* langevin;
    const GridKernels* grid;
    const NaturalKernels* natural;
    const FlowKernels* flow;
    // Words draw * words_per_draw and on of a stream; the same on every instruction set.
    void (*random_words)(std::uint64_t seed, Stream, std::uint64_t draw, std::uint64_t* words);
};

} // namespace rhoflow
