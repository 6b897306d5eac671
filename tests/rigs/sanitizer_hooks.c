/* What the sanitizers must be told. The linker wraps these round the real functions. */
#include <stddef.h>
#include <ucontext.h>

void* __tsan_get_current_fiber(void);
void* __tsan_create_fiber(unsigned flags);
void __tsan_switch_to_fiber(void* fiber, unsigned flags);
void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t bytes);
void __sanitizer_finish_switch_fiber(void* fake_stack, void** old_bottom, size_t* old_bytes);
void AnnotateIgnoreWritesBegin(const char* file, int line);
void AnnotateIgnoreWritesEnd(const char* file, int line);
int __real_swapcontext(ucontext_t* from, const ucontext_t* to);
void __real_collgpu_complete_request(void* request, int status);

/* Open MPI's inlined code wakes a waiter, in whose own code TSan sees no synchronisation. This
 * hides the accesses, and not the ordering. */
void __wrap_collgpu_complete_request(void* request, int status) {
#ifdef __SANITIZE_THREAD__
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
#endif
  __real_collgpu_complete_request(request, status);
#ifdef __SANITIZE_THREAD__
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
#endif
}

/* It keeps its notes in fields that only makecontext reads. */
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
