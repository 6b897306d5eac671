/* Tells the sanitizers of our switches of stack. It is linked in with --wrap=swapcontext, and keeps
 * its notes in fields that only makecontext reads. */
#include <stddef.h>
#include <ucontext.h>

void* __tsan_get_current_fiber(void);
void* __tsan_create_fiber(unsigned flags);
void __tsan_switch_to_fiber(void* fiber, unsigned flags);
void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t bytes);
void __sanitizer_finish_switch_fiber(void* fake_stack, void** old_bottom, size_t* old_bytes);
int __real_swapcontext(ucontext_t* from, const ucontext_t* to);

__attribute__((no_sanitize("address", "thread"))) int __wrap_swapcontext(ucontext_t* from,
                                                                         const ucontext_t* to) {
#ifdef __SANITIZE_THREAD__
  from->uc_link = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(to->uc_link != NULL ? to->uc_link : __tsan_create_fiber(0), 0);
#else
  void* fake_stack = NULL;
  __sanitizer_start_switch_fiber(&fake_stack, to->uc_stack.ss_sp, to->uc_stack.ss_size);
  __sanitizer_finish_switch_fiber(fake_stack, &from->uc_stack.ss_sp, &from->uc_stack.ss_size);
#endif
  return __real_swapcontext(from, to);
}
