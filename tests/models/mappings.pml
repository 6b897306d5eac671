/* No mapping outlives its buffer: engine/exporter.cpp and importer.cpp. A buffer is offered, mapped
 * and then freed by one thread, while another offers the next. The table has a single entry.
 *
 * Fault FREES_AT_ONCE: the free does not wait for the importer.
 * Fault REUSES_CLOSING_ENTRY: the next offer takes the entry while the free waits on it.
 * Fault READS_BELL_LATE: the importer's thread misses a ring that comes while it looks.
 */
byte serial = 1, importers = 1, bell;
byte mapped = 1; /* The serial of the buffer that the peer has mapped. */

active proctype freer() {
  serial = 0;
  if
  :: importers != 0 ->
    bell++;
#ifndef FREES_AT_ONCE
    importers == 0 || serial != 0
#endif
  :: else
  fi;
  assert(mapped != 1)
}

active proctype offerer() {
  if
#ifdef REUSES_CLOSING_ENTRY
  :: serial == 0 ->
#else
  :: serial == 0 && importers == 0 ->
#endif
    serial = 2;
    /* The peer's call maps it, under the lock that its thread takes too. */
    atomic { importers = importers - (mapped != 0); mapped = 2; importers++ }
  :: skip
  fi
}

active proctype importer_thread() {
  byte rings;
  do
  :: rings = bell;
    if
    :: atomic { mapped != 0 && mapped != serial -> mapped = 0; importers-- }
    :: else
    fi;
#ifdef READS_BELL_LATE
    rings = bell;
#endif
end:
    bell != rings
  od
}
