# SPDX-License-Identifier: GPL-2.0-only
# Usage: shapes SHAPE SECONDS
# Prints "truth NAME PERCENTAGE" from the thread's own CPU clock.
import std/[os, posix, strutils]

when compileOption("profiler"):
  import std/nimprof

type Node = ref object
  left, right, parent: Node

proc cpu(clock = CLOCK_THREAD_CPUTIME_ID): float =
  var now: Timespec
  discard clock_gettime(clock, now)
  float(now.tv_sec) + float(now.tv_nsec) / 1e9

var sink {.threadvar.}: uint64

proc heavy(rounds: int) {.noinline.} =
  var x = sink
  var i = 0
  while i < rounds:
    x = (x xor (x shr 7)) * 6364136223846793005'u64 + 1
    i += 1
  sink = x

proc light(rounds: int) {.noinline.} =
  var x = sink
  var i = 0
  while i < rounds:
    x = (x xor (x shr 9)) * 2862933555777941757'u64 + 3
    i += 1
  sink = x

proc split(seconds: float) {.noinline.} =
  var inHeavy, inLight: float
  while inHeavy + inLight < seconds:
    let began = cpu()
    heavy(1_500_000)
    let between = cpu()
    light(500_000)
    inHeavy += between - began
    inLight += cpu() - between
  echo "truth heavy ", 100 * inHeavy / (inHeavy + inLight)
  echo "truth light ", 100 * inLight / (inHeavy + inLight)

proc crunch(buffer: var string) {.noinline.} =
  zeroMem(addr buffer[0], buffer.len)
  sink += uint64(buffer[0])

proc serve() {.noinline.} =
  for _ in 1 .. 8:
    light(500_000)
    sleep(1)
  sink += 1

# Long calls of C, beside short bursts of work between sleeps.
proc mixed(seconds: float) {.noinline.} =
  var buffer = newString(256 shl 20)
  var inCrunch: float
  let start = cpu()
  while cpu() - start < seconds:
    let began = cpu()
    crunch(buffer)
    inCrunch += cpu() - began
    serve()
  echo "truth crunch ", 100 * inCrunch / (cpu() - start)

proc tree(depth: int, parent: Node): Node {.noinline.} =
  result = Node(parent: parent)
  if depth > 0:
    result.left = tree(depth - 1, result)
    result.right = tree(depth - 1, result)

proc collect(seconds: float) {.noinline.} =
  var inCollector: float
  let kept = tree(15, nil)
  let start = cpu()
  while cpu() - start < seconds:
    discard tree(12, kept)
    heavy(500_000)
    let began = cpu()
    GC_fullCollect()
    inCollector += cpu() - began
  echo "truth G ", 100 * inCollector / cpu()

proc foreign(seconds: float) {.noinline.} =
  var buffer = newString(8 shl 20)
  while cpu() < seconds:
    zeroMem(addr buffer[0], buffer.len)
    sink += uint64(buffer[int(sink and 1023)])

proc descend(depth: int, seconds: float) {.noinline.} =
  if depth > 0:
    descend(depth - 1, seconds)
  else:
    while cpu() < seconds:
      heavy(1_000_000)
  sink += 1

proc `+++`(a, b: uint64): uint64 {.noinline.} =
  heavy(1_000_000)
  a + b + sink

proc größe(seconds: float) {.noinline.} =
  while cpu() < seconds:
    sink = sink +++ 1

proc work(rounds: int) {.noinline.} =
  heavy(rounds)  # the first overload
  sink += 1

proc work(rounds: float) {.noinline.} =
  light(int(rounds))  # the second overload
  sink += 2

proc overloads(seconds: float) {.noinline.} =
  while cpu() < seconds:
    work(300_000)
    work(300_000.0)

var blocks: array[64, string]

proc large() {.noinline.} =
  for i in 0 ..< 300:
    blocks[i and 63] = newString(1000)

proc small() {.noinline.} =
  for i in 0 ..< 100:
    blocks[i and 63] = newString(1000)

proc iterate(seconds: float) {.noinline.} =
  while cpu() < seconds:
    for i in 0 ..< 100_000:
      sink = sink * 3 + uint64(i)

proc allocate() {.noinline.} =
  for _ in 1 .. 10:
    large()
    small()

# A fixed amount of work, in calls of some 20 nanoseconds.
proc calls(amount: float) {.noinline.} =
  let began = cpu(CLOCK_MONOTONIC)
  for i in 1 .. int(amount * 4e7):
    heavy(12 + (i and 1))
  echo "took ", cpu(CLOCK_MONOTONIC) - began

when compileOption("threads"):
  proc first(seconds: float) {.thread.} =
    while cpu() < seconds:
      heavy(1_000_000)

  proc second(seconds: float) {.thread.} =
    while cpu() < seconds:
      light(1_000_000)

  proc threads(seconds: float) =
    var workers: array[2, Thread[float]]
    createThread(workers[0], first, seconds * 0.75)
    createThread(workers[1], second, seconds * 0.25)
    joinThreads(workers)

proc main() =
  let seconds = parseFloat(paramStr(2))
  case paramStr(1)
  of "split": split(seconds)
  of "mixed": mixed(seconds)
  of "gc": collect(seconds)
  of "foreign": foreign(seconds)
  of "deep": descend(1500, seconds)
  of "names": größe(seconds)
  of "overloads": overloads(seconds)
  of "allocate": allocate()
  of "iterate": iterate(seconds)
  of "calls": calls(seconds)
  of "threads":
    when compileOption("threads"): threads(seconds)
  else: quit "no such shape"

main()
