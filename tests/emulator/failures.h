// Makes the component's calls fail. The application's own never do.
//
//   EMULATED_FAIL=F:R:N        call N and all later calls of function F fail on rank R
//   EMULATED_LIST_SITES=R      rank R prints "site F S" for each place S from which F is called
//   EMULATED_FAIL_AT=S:R       the first call from place S fails on rank R
//   EMULATED_FAILURE_LASTS=1   and so do all later calls of that function
//   EMULATED_SITE_DEPTH=3      places differ by so many of the component's stack frames (1)
#pragma once

namespace emulator {

bool should_fail(const char* function);

} // namespace emulator
