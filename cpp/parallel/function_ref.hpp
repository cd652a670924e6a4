// `FunctionRef`, a reference to any callable with a given signature.
#pragma once

#include <memory>
#include <type_traits>

namespace rhoflow {

// Unlike std::function it never allocates, and does not own the callable. So it is only for passing
// a callable down the stack.
template <class Signature> class FunctionRef;

template <class Result, class... Arguments> class FunctionRef<Result(Arguments...)> {
  public:
    template <class Callable>
        requires std::is_invocable_r_v<Result, const Callable&, Arguments...>
    FunctionRef(const Callable& callable)
        : callable_(std::addressof(callable)),
          call_([](const void* target, Arguments... arguments) -> Result {
              return (*static_cast<const Callable*>(target))(arguments...);
          }) {}

    Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }

  private:
    const void* callable_;
    Result (*call_)(const void*, Arguments...);
};

} // namespace rhoflow
