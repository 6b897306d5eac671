/* All ranks take the same path, and none takes a failed call for right: Track::vote, engine::set_up
 * and Alarm. Three ranks make three calls, of which the second has a vote. Any buffer may be on a
 * GPU, any rank's set-up may fail, and so may one copy while staging.
 *
 * Fault WAKES_ALONE: a rank with a device buffer takes the engine without a vote.
 * Fault STEPS_DOWN_ALONE: only the rank whose set-up failed goes on staging.
 * Fault DESERTS: a rank whose copy failed does not join Open MPI's collective.
 * Fault JOINS_UNHEARD: it joins before all have answered its alarm.
 */
#define RANKS 3
#define CALLS 3

mtype = { stock, engine };
/* Open MPI's collectives in their order: a call each, and the vote and the set-up. */
byte joined[CALLS + 2];
bool any[CALLS + 2];
mtype path[CALLS];
bool may_fail = true;
bool is_asked[RANKS], has_heard[RANKS];

#define ALL_HAVE_HEARD (has_heard[0] && has_heard[1] && has_heard[2])

/* Only within MPI does a rank hear the alarm. */
inline within_mpi_until(condition) {
  do
  :: d_step { is_asked[_pid] && !has_heard[_pid] -> has_heard[_pid] = true }
  :: condition -> break
  od
}

inline reduce(flag) {
  d_step { any[turn] = any[turn] || flag; joined[turn]++ }
  within_mpi_until(joined[turn] == RANKS);
  atomic { flag = any[turn]; turn++ }
}

inline take(mine) {
  d_step { assert(path[call] == 0 || path[call] == mine); path[call] = mine }
}

active [RANKS] proctype rank() {
  byte call, turn;
  bool on_device, has_seen_device, is_awake, flag;
  for (call : 0 .. CALLS - 1) {
    if
    :: on_device = true; has_seen_device = true
    :: on_device = false
    fi;
#ifdef WAKES_ALONE
    is_awake = is_awake || on_device;
#endif
    if
    :: call == 1 && !is_awake ->
      flag = has_seen_device;
      reduce(flag);
      if
      :: flag ->
        if
        :: flag = true /* This rank's set-up fails. */
        :: flag = false
        fi;
#ifndef STEPS_DOWN_ALONE
        reduce(flag);
#endif
        is_awake = !flag
      :: else
      fi
    :: else
    fi;

    if
    :: is_awake -> take(engine)
    :: else ->
      take(stock);
      flag = false; /* Whether the data are bad. */
      if
      :: d_step { on_device && may_fail -> may_fail = false; flag = true; has_heard[_pid] = true }
#ifdef DESERTS
        break;
#endif
        is_asked[0] = true; is_asked[1] = true; is_asked[2] = true;
#ifndef JOINS_UNHEARD
        ALL_HAVE_HEARD
#endif
      :: skip
      fi;
      reduce(flag);
      assert(!flag || has_heard[_pid])
    fi
  }
}
