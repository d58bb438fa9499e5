// Another project's pybind11 extension, written against dpplc.h alone.
#include <pybind11/pybind11.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "dpplc.h"

namespace py = pybind11;

extern "C" void draw_weights(dpplc_stream *stream, const double *L, Py_ssize_t d, double *w);

template <typename T> static T *data(const py::buffer &array) {
    return static_cast<T *>(array.request().ptr);
}

// Albert and Chib's sampler for a probit with the prior N(0, sigma^2 I).
static int gibbs(const double *X, const uint8_t *y, Py_ssize_t n, Py_ssize_t d, double sigma,
                 double *w, Py_ssize_t n_draws) {
    std::unique_ptr<dpplc_stream, void (*)(dpplc_stream *)> stream(dpplc_stream_new(2, 0),
                                                                   dpplc_stream_free);
    std::vector<double> factor(d * d), latent(n + d);
    double *L = factor.data(), *z = latent.data();
    int status = DPPLC_OK;
    for (Py_ssize_t a = 0; a < d; a++) L[a * (d + 1)] = 1 / sigma;
    for (Py_ssize_t i = 0; i < n; i++) {
        std::copy_n(X + i * d, d, z);
        status |= dpplc_cholesky_update(L, z, d);
    }
    while (--n_draws) {
        for (Py_ssize_t i = 0; i < n; i++) z[i] = std::inner_product(w, w + d, X + i * d, 0.0);
        status |= dpplc_truncated_normals(stream.get(), z, y, n, z);
        w += d;
        for (Py_ssize_t i = 0; i < n; i++)
            for (Py_ssize_t a = 0; a < d; a++) w[a] += X[i * d + a] * z[i];
        draw_weights(stream.get(), L, d, w);
    }
    return status;
}

PYBIND11_MODULE(native, module) {
    if (import_dpplc() < 0) throw py::error_already_set();

    module.def("sample", [](py::buffer X, py::buffer y, double sigma, Py_ssize_t n_draws) {
        const Py_ssize_t n = py::len(X), d = X.request().shape[1];
        py::buffer draws = py::module_::import("numpy").attr("zeros")(py::make_tuple(n_draws, d));
        double *rows = data<double>(X), *out = data<double>(draws);
        uint8_t *labels = data<uint8_t>(y);
        {
            py::gil_scoped_release released;
            if (PyGILState_Check() || gibbs(rows, labels, n, d, sigma, out, n_draws) != DPPLC_OK)
                throw std::runtime_error("the GIL was held, or a kernel failed");
        }
        return draws;
    });

    module.def("score", [](py::object scorer, py::buffer rows) {
        const dpplc_scorer *handle = dpplc_scorer_of(scorer.ptr());
        if (!handle) throw py::error_already_set();
        const Py_ssize_t n = rows.request().size / dpplc_n_columns(handle);
        auto shape = py::make_tuple(n, dpplc_n_classes(handle));
        py::buffer out = py::module_::import("numpy").attr("zeros")(shape);
        std::vector<double> work(dpplc_score_work_size(handle));
        if (dpplc_score(handle, data<double>(rows), nullptr, n, work.data(), data<double>(out)))
            throw std::runtime_error("a row could not be scored");
        return out;
    });
}
