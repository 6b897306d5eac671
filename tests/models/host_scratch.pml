/* Check-in, the reuse of host scratch, and failure: engine/control_block.h, Workspace::hand_to and
 * Communicator::run. Three ranks make two calls, and rank 0 may make calls of its own in between.
 * Any one rank may fail at any wait.
 *
 * Fault ONE_MAILBOX: a check-in overwrites the last, which a slow rank has yet to read.
 * Fault NO_HAND_OVER: another communicator takes the scratch without waiting for its readers.
 * Fault NO_CHECK_AT_END: a rank keeps what it read after another had failed.
 * Fault NO_CHECK_ON_ARRIVAL: a late rank writes to the buffer of one that has given up.
 */
#define RANKS 3
#define CALLS 2
#define ALL(CONDITION) (CONDITION(0) && CONDITION(1) && CONDITION(2))

typedef Slot {
  byte exchange[2];
  byte letter[2];
  byte signal;
  byte finished;
  bool left
}
Slot slot[RANKS];
bool failed;
bool may_fail = true;
byte scratch[RANKS];
bool buffer_is_freed[RANKS];

#ifdef ONE_MAILBOX
#define BOX 0
#else
#define BOX (call % 2)
#endif
#define NEXT ((_pid + 1) % RANKS)
#define HAS_ARRIVED(R) (slot[R].exchange[BOX] >= call)
#define HAS_FINISHED(R) (slot[R].finished >= call)
#define IS_QUIET(R) (slot[R].left || \
  (slot[R].finished >= slot[R].exchange[0] && slot[R].finished >= slot[R].exchange[1]))

/* A wait may succeed without having looked at the failure. */
inline await(condition) {
  if
  :: condition
  :: failed -> goto fail
  :: atomic { may_fail -> may_fail = false }; goto fail
  fi
}

inline stop_if_failed() {
  if
  :: failed -> goto fail
  :: else
  fi
}

active [RANKS] proctype rank() {
  byte call, seen;
  for (call : 1 .. CALLS) {
    stop_if_failed();
    slot[_pid].letter[BOX] = call;
    slot[_pid].exchange[BOX] = call;
    await(ALL(HAS_ARRIVED));
    assert(slot[NEXT].letter[BOX] == call);
#ifndef NO_CHECK_ON_ARRIVAL
    stop_if_failed();
#endif
    assert(!buffer_is_freed[NEXT]);

    /* Rank 0 has the data, as in a broadcast, and so waits for nobody. */
    scratch[_pid] = call;
    slot[_pid].signal = call;
    if
    :: _pid == 0 -> seen = call
    :: else -> await(slot[0].signal >= call); seen = scratch[0]
    fi;
    slot[_pid].finished = call;
#ifndef NO_CHECK_AT_END
    stop_if_failed();
#endif
    assert(seen == call);

    if
    :: _pid == 0 ->
#ifndef NO_HAND_OVER
      ALL(HAS_FINISHED) || failed;
#endif
      scratch[0] = 0
    :: skip
    fi
  }
  goto done;

fail:
  failed = true;
  slot[_pid].left = true;
  ALL(IS_QUIET);
  buffer_is_freed[_pid] = true;
done:
  skip
}
