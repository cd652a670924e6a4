// Bindings for data sets, their losses and the orders in which SGD reads them.
#include "bindings/bindings.hpp"
#include "particles/activation.hpp"
#include "particles/loss_profiles.hpp"

namespace rhoflow {

namespace {

// x is (samples, dim). y is (samples, outputs), or for softmax one column of classes, or None.
// The weights are (samples,), with a mean of 1.
template <class T>
PythonData make_data(const Array<T>& x, const std::optional<Array<double>>& y, LossFormula formula,
                     const std::shared_ptr<LossProfile>& profile,
                     const std::optional<Array<double>>& weights) {
    require(x.ndim() == 2 && x.size() > 0, "x must be a matrix with entries");
    require(!y || (y->ndim() == 2 && y->shape(0) == x.shape(0)), "y must have a row for each of x");
    require(!weights || weights->size() == x.shape(0), "each row of x must have a weight");
    const Loss loss{formula, profile.get()};
    require(profile || !traits_of(loss).has_profile, "this loss needs a profile");
    const auto nonzeros = find_nonzeros(matrix_of(x));
    Data view{x.shape(0),
              x.shape(1),
              nullptr,
              nullptr,
              y ? y->data() : nullptr,
              loss,
              weights ? weights->data() : nullptr,
              nonzeros.get()};
    if constexpr (std::is_same_v<T, float>) {
        view.x32 = x.data();
    } else {
        view.x64 = x.data();
    }
    return {view,
            y ? y->shape(1) : 0,
            x,
            y ? py::object(*y) : py::none(),
            weights ? py::object(*weights) : py::none(),
            profile,
            nonzeros};
}

// Applies the loss to predictions that were made elsewhere, and are given as the data's x. Returns
// their residuals, (samples, outputs), their mean loss and their accuracy.
std::tuple<Array<double>, double, double> residuals(const PythonData& data, Index outputs) {
    const Shape shape{1, outputs, outputs, false};
    constexpr Index longest_tile = 128;
    const Index samples = data.checked(shape).samples;
    require(data.view.y != nullptr, "the data has no labels");
    TileReader<double> reader({data.view}, shape, longest_tile);
    Buffer<double> f(outputs * longest_tile, 0), u(outputs * longest_tile);
    Array<double> result({samples, outputs});
    auto out = result.mutable_unchecked<2>();
    Score score{};
    for (Index first = 0; first < samples; first += longest_tile) {
        const Tile<double> tile = reader.read(first, std::min(longest_tile, samples - first));
        for (Index s = 0; s < tile.count; ++s)
            for (Index c = 0; c < outputs; ++c)
                f[c * longest_tile + s] = tile.x[s * tile.x_stride + c];
        kernels<double>().residual(data.view.loss, tile, outputs, f.data(), 1, u.data(), &score,
                                   true);
        for (Index s = 0; s < tile.count; ++s)
            for (Index c = 0; c < outputs; ++c) out(first + s, c) = u[c * longest_tile + s];
    }
    return {result, score.loss / double(samples), score.correct / double(samples)};
}

// `rows` is the table that `Pieces` describes, with a column for each piece.
std::shared_ptr<LossProfile> piecewise_profile(const Array<double>& rows) {
    require(rows.ndim() == 2 && rows.shape(0) >= ActivationTable<double>::rows_beyond_degree &&
                rows.shape(1) >= 1,
            "malformed pieces");
    return std::make_shared<PiecewiseProfile>(rows.data(), rows.shape(0), rows.shape(1));
}

std::shared_ptr<LossProfile> exponential_profile() {
    return std::make_shared<ExponentialProfile>();
}

std::shared_ptr<LossProfile> rounded_profile(std::shared_ptr<LossProfile> sharp, double width) {
    return std::make_shared<RoundedProfile>(std::move(sharp), width);
}

// Returns the profile's value, slope and curvature at each entry of z, as (3, entries).
Array<double> profile_jets(const LossProfile& profile, const Array<double>& z) {
    Array<double> jets({Index(3), z.size()});
    auto out = jets.mutable_unchecked<2>();
    for (Index i = 0; i < z.size(); ++i) {
        ScalarJet jet;
        profile.evaluate(z.data() + i, 1, &jet);
        out(0, i) = jet.value, out(1, i) = jet.slope, out(2, i) = jet.curvature;
    }
    return jets;
}

} // namespace

void bind_data(py::module_& module) {
    py::enum_<LossFormula>(module, "Loss")
        .value("square", LossFormula::square)
        .value("logistic", LossFormula::logistic)
        .value("softmax", LossFormula::softmax)
        .value("correlation", LossFormula::correlation)
        .value("of_error", LossFormula::of_error)
        .value("of_margin", LossFormula::of_margin);
    py::class_<LossProfile, std::shared_ptr<LossProfile>>(module, "LossProfile")
        .def_static("piecewise", piecewise_profile, "table"_a)
        .def_static("exponential", exponential_profile)
        .def("rounded", rounded_profile, "width"_a)
        .def("jets", profile_jets, "z"_a);
    py::enum_<Order>(module, "Order")
        .value("random", Order::random)
        .value("shuffle", Order::shuffle)
        .value("cyclic", Order::cyclic);
    py::class_<PythonData>(module, "Data")
        .def(py::init(&make_data<double>), "x"_a.noconvert(), "y"_a, "loss"_a,
             "profile"_a = py::none(), "weights"_a = py::none())
        .def(py::init(&make_data<float>), "x"_a.noconvert(), "y"_a, "loss"_a,
             "profile"_a = py::none(), "weights"_a = py::none())
        .def("residuals", residuals, "outputs"_a);
}

} // namespace rhoflow
