/* The stamps that tell new packets from old in a scratch that communicators share, and their
 * restart: Binder::agree_on_stamp. Three ranks make any four calls, on all of them or on any two.
 *
 * Fault OWN_STAMP: a rank uses its own next stamp, not the highest.
 * Fault NO_CLEARING: stamps start again over old packets.
 * Fault NO_BARRIER_AFTER_CLEARING: a packet is cleared after it has arrived.
 */
#define RANKS 3
#define CALLS 4
#define LAST_STAMP 3

byte absent[CALLS]; /* RANKS if nobody is. */
byte arrived[CALLS], cleared[CALLS], highest[CALLS];
typedef Scratch {
  byte stamp[RANKS];
  byte data[RANKS]
}
Scratch scratch[RANKS];

#define MEMBERS (absent[call] == RANKS -> RANKS : RANKS - 1)
#define IS_PEER (peer != me && peer != absent[call])

proctype rank(byte me) {
  byte call, peer, stamp, next_stamp = 1;
  for (call : 0 .. CALLS - 1) {
    if
    :: absent[call] == me
    :: else ->
      d_step {
        highest[call] = (next_stamp > highest[call] -> next_stamp : highest[call]);
        arrived[call]++
      }
      arrived[call] == MEMBERS;
#ifdef OWN_STAMP
      stamp = next_stamp;
#else
      stamp = highest[call];
#endif
      if
      :: stamp >= LAST_STAMP ->
#ifndef NO_CLEARING
        d_step { scratch[me].stamp[0] = 0; scratch[me].stamp[1] = 0; scratch[me].stamp[2] = 0 }
#endif
        cleared[call]++;
#ifndef NO_BARRIER_AFTER_CLEARING
        cleared[call] == MEMBERS;
#endif
        stamp = 1
      :: else
      fi;
      next_stamp = stamp + 1;

      for (peer : 0 .. RANKS - 1) {
        if
        :: d_step { IS_PEER -> scratch[peer].data[me] = call; scratch[peer].stamp[me] = stamp }
        :: else
        fi
      }
      for (peer : 0 .. RANKS - 1) {
        if
        :: IS_PEER -> scratch[me].stamp[peer] == stamp; assert(scratch[me].data[peer] == call)
        :: else
        fi
      }
    fi
  }
}

init {
  byte call, who;
  atomic {
    for (call : 0 .. CALLS - 1) {
      select(who : 0 .. 3);
      absent[call] = who
    }
    who = 0;
    run rank(0); run rank(1); run rank(2)
  }
}
