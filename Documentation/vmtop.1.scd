vmtop(1) "vmtop @VERSION@"

; SPDX-License-Identifier: GPL-2.0-only

# NAME

vmtop - show where a running LuaJIT process spends its time

# SYNOPSIS

*vmtop* [_OPTION_...] [_TARGET_ | *-i* _FILE_]++
*vmtop* _COMMAND_ [_OPTION_...] [_TARGET_]

_TARGET_ is *-p* _PID_[,_PID_], *-t* _TID_[,_TID_], *--name* _COMM_, *-a*, or *--* _PROGRAM_ [_ARGUMENT_...].

# DESCRIPTION

vmtop samples processes that have a LuaJIT virtual machine, and shows their time by VM state, zone,
function and line. It needs no restart, no change to the program and no debug symbols. It does not
stop the target or write to it, except as *OVERHEAD* says. Nim and CPython programs are profiled by
the same commands.

With no command, vmtop opens a live screen; with no target either, on every VM of the machine.
Results go to standard output, and messages to standard error.

A *zone* is a name that the program has pushed with LuaJIT's *jit.zone*. The manual explains zones,
states and back ends in _concepts.md_.

## States

Each sample has one state.

*N*
	Compiled: machine code from the JIT compiler, and what that calls.

*I*
	Interpreted.

*C*
	C code called from Lua.

*G*
	The garbage collector.

*J*
	The JIT compiler.

*host*
	On a CPU with no Lua call active, as in nginx's own work.

## Back ends

*bpf*
	Needs root, or CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE, and Linux 5.15 or later with BTF
	(6.12.13 under PREEMPT_RT).
	Gives full profiles of every runtime, and every *--event*.

*kmod*
	Needs the vmtop kernel module, and Linux 5.10 or later. Gives full LuaJIT CPU profiles, and
	gives *perf*(1) the event *vmtop:sample*.

*poll*
	Needs only the right to read the target's memory. Gives states, zones, stacks and waiting
	time, but neither the innermost line nor inlined frames.

# COMMANDS

*vmtop list* [_TARGET_]
	List the processes that have a VM, with their runtime, build, heap size and container.

*vmtop record* _TARGET_
	Sample into a recording, which is a gzipped pprof file, until the target ends or Ctrl-C.
	A full disk ends the recording with status 1, but a launched program runs on. A run that
	finds no VM leaves an earlier file as it was.

*vmtop report* [_TARGET_ | *-i* _FILE_]
	Print a view of a recording, by default _vmtop.pb.gz_. Given a target, sample it first: a
	launched program until it ends, and running processes for 10 seconds. If standard output is
	not a terminal, a launched program's own output goes to standard error.

*vmtop diff* _BEFORE_ _AFTER_
	Show which states, zones and functions cost more or less in the second recording, in time,
	bytes or calls. Costs are for the whole run if both are whole runs of a launched command, and
	otherwise for each second.

*vmtop dump* _TARGET_
	Print the state, zone and stack of every thread and VM, now, without stopping any. A
	launched program is dumped 0.2 seconds after its VM appears, and then ended.

*vmtop heap* _TARGET_
	Count the Lua heap by type, and name the objects that hold the most of it. The target is not
	paused. A launched command runs until it has been idle for a second, for at most 10 seconds,
	or for *--duration*, and is then ended. If it ends sooner, the census is the one that found the most memory held.

*vmtop perf record* [_ARGUMENT_...]
	Run *perf record* with these arguments, and leave a _perf.data_ whose call graphs have Lua
	functions, lines and inlined frames. With no *-e*, the event is *vmtop:sample* if the module
	is loaded, and otherwise *cpu-clock*. See _perf.md_, in the manual.

*vmtop perf map* _TARGET_
	Write _/tmp/perf-PID.map_ for each process, with a range for each inlined function of each
	trace, and keep it current until stopped. Plain *perf*(1) and bpftrace then name compiled Lua.
	The files are left in place.

*vmtop probe* _TARGET_
	Teach the loaded kernel module this target, and the names of the Lua functions that it has
	loaded, for *perf record -e vmtop:sample*. A launched program runs only until its build is
	known.

*vmtop inject* [*-i* _FILE_] [*-o* _FILE_]
	Copy a _perf.data_ file with *vmtop:sample* events, putting the Lua frames into its call
	graphs. With no *-o*, take a file that this command or *vmtop perf record* made, as on another
	machine, and put its names into perf's build-id cache.

*vmtop serve* [_TARGET_]
	Serve _/metrics_ and _/debug/pprof/profile_ over HTTP. The metrics include stalls, stuck
	workers, requests in flight, and trace flushes and aborts. _fleets.md_ has alert rules for them.

*vmtop doctor* [_TARGET_]
	Say what works on this machine, what does not, and the remedy. Given a target, calibrate it
	and print its layout. The exit status is 1 only if that target cannot be read.

# OPTIONS

*vmtop* _COMMAND_ *--help* lists those that a command takes.

*-?*, *--help*
	Describe the command and its options.

*--usage*
	List the options briefly.

*-V*, *--version*
	Print the version.

## Target

*-p*, *--pid* _PID_[,_PID_]
	These processes, until they end. A later owner of a pid is not followed.

*-t*, *--tid* _TID_[,_TID_]
	These threads alone, until they end; for the screen, *report*, *record* and *dump*. CPU time and
	lost samples are then theirs. A *-p* beside it only says whose they must be. With *-i*, and in
	*diff*, it is a filter.

*--name* _COMM_
	Processes with this command name, including those that start or take the name later.

*-a*, *--all*
	Every process that has a VM, now or later, and that you have the right to read.

*--no-children*
	Leave out the target's descendants. Otherwise they are included, present and future, so that
	nginx's master stands for its workers.

## Sampling

*-F*, *--frequency* _HZ_
	Samples for each second of a thread's CPU time: 199 by default, at most 10000.

*--duration* _SECONDS_
	Stop after this long. Fractions are allowed. For *vmtop perf map*, 0 writes each map once.

*--backend* auto|bpf|kmod|poll
	By default, the first of bpf, kmod and poll that works and can serve the request.

*-e*, *--event* cpu|latency|alloc|calls|_EVENT_
	Measure CPU time (the default), the time of requests, bytes allocated, calls of interpreted
	functions, or one of perf's events.
	*alloc* and *calls* put a uprobe in the target and slow it; see *OVERHEAD*.
	_EVENT_ is a software, hardware or cache event, a tracepoint, a raw code or a PMU's event, as
	*perf list* spells it. All but tracepoints take *:u* or *:k*. *cpu-clock* and *task-clock*
	are CPU time.

	*latency* samples every request in flight, running or suspended: nginx's requests and timers,
	Tarantool's fibers, and elsewhere coroutines. A stack ends where its request waits. Of many
	requests a random part is read, and each stands for the others, so that vmtop's own cost stays
	about the same; a higher *-F* raises it in proportion. Only for LuaJIT, and not with
	*--wall*, *--native* or *-c*.

*-c*, *--count* _COUNT_
	Sample one in this many of perf's events, or CPU time once in this many nanoseconds. Not with
	*-F*, which for an event is about the most samples a second in each thread. With neither, every
	software event or tracepoint is sampled while that is cheap, and a counter 199 times a second.

*--native*
	Add C and kernel frames, in call order among the Lua frames. Needs bpf or kmod.

*--wall*
	Count time off the CPU too, marked as waiting, and as runnable if the thread was ready to
	run and had no CPU.

*--uri*
	Label each sample with the route of the nginx request that it serves. That is its path, as in
	*$uri* and never with the query, with numbers, UUIDs, long tokens and e-mail addresses folded:
	_/item/8471_ is _/item/{id}_. Not with *--event alloc* or *calls*.

*--route-map* _REGEX_=_LABEL_
	Make _LABEL_ the route of every path in which _REGEX_ matches, as in
	*--route-map '^/users/[^/]+(.\*)=/users/{name}$1'*. _LABEL_ follows the last *=*, and *$1* to
	*$9* in it are captures. One that starts with a slash has its ids folded. May be repeated, and
	the first rule that matches wins. Also for *dump*, and for the routes of a file.

*--raw-routes*
	Keep paths as they are, except those that a *--route-map* matches. Also for *dump*.

## Files

*-i*, *--input* _FILE_
	Read a recording, another tool's pprof file, folded stacks, a _perf.data_ file from *vmtop perf record* or with
	*vmtop:sample* events, or a DTrace function trace. *-* is standard input. Repeat it to
	merge files. They are laid end to end in the order in which they started, so the files of
	*--rotate* become one run again, and samples taken at a higher rate are thinned to the
	lowest. They must count the same thing: one event, all or none with *--wall*, and all or
	none with a known rate.

*-o*, *--output* _FILE_
	Write here. *report* and *diff* take the format from the name's ending. *record* writes jsonl to
	a name that ends in _.jsonl_ or _.ndjson_, and refuses the ending of another text format.
	*-* is standard output. An
	existing recording is kept as _FILE_.old. A new file has mode 0644 less the umask, and under
	sudo it belongs to the user who ran sudo.

*--format* _FORMAT_
	For *report*: text (the default), json, csv, folded, pprof, pyroscope, svg (a flame graph),
	html or trace. For *record*: pprof, pyroscope, or jsonl for one sample a line. Other commands take text
	or json, and *diff* also csv and svg. pyroscope is a recording that is summarised as far as
	that store's limits require, as _fleets.md_ describes.

	html has a timeline, over which you can drag to narrow the flame graph, and a flame chart in
	time order. trace is Chrome's trace-event JSON, for Perfetto and speedscope: a track for each
	thread, or under *-e latency* a lane for each request, with the heap, the collector and trace
	flushes beside it. It needs samples of time, and shows waits under *--wall*.

*--source-dir* _DIR_
	Look for source files here, by their whole path and then by ever shorter ends of it, as long
	as no other file of the profile ends the same way. Otherwise a live target's source is read
	inside its own root and working folder, and a recording's from the path as it stands, which
	vmtop refuses to do as root. Where a file gives Lua functions only by their lines, as
	_perf.data_ does, their names are read from the sources here.

## Filters

Filters combine, and apply to every view and format, and to both sides of *diff*. A repeated
*--state*, *--zone*, *--route*, *--fiber*, *--focus* or *--group* takes what matches any of its
values. The other filters, and *--name*, *--event*, *--view*, *--mode*, *--sort*, *--source-dir* and *-o*, refuse a second
value.

*--state* _STATE_[,_STATE_]
	Only samples in these states.

*--zone* _NAME_
	Only samples in this zone, at any depth. *(none)* is the time outside any zone.

*--route* _PATH_
	Only samples of this route. _PATH_ is folded as the profile's routes are, so _/item/8471_
	stands for all of _/item/{id}_, unless the profile has raw paths. For a running target it
	implies *--uri*.

*--fiber* _NAME_
	Only samples of Tarantool's fibers of this name, in which *\** and *?* are wild cards. *{id}*
	stands for any number, as in _worker-{id}_.

*--fold-routes*
	Fold the paths of a file that has them raw. This happens by itself if the file is merged or
	compared with a folded one, or if *--route* has *{id}* in it.

*--focus* _REGEX_
	Only stacks with a matching function or file. Regular expressions are Perl-compatible.

*--only-pid* _PID_
	Only this process.

*-t*, *--tid* _TID_[,_TID_]
	Only these threads of a file. In *diff*, name those of both runs.

*--from* _SECONDS_, *--to* _SECONDS_
	Only this part of the profile, counted from its start. On the live screen, they say when to
	start and stop counting.

*--group* _REGEX_
	Use as the zone what _REGEX_ captures from the full path of the innermost frame that matches,
	as in *--group 'plugins/([^/]+)'*. With no capture, the whole match is used.

*--path-map* _PREFIX_=_LABEL_
	Show paths that start with _PREFIX_ as starting with _LABEL_. May be repeated, and the longest
	prefix wins.

## The screen

*-b*, *--batch*
	Print plain text at each refresh, as vmtop does when it is not on a terminal.

*-n*, *--iterations* _COUNT_
	Print this many times and exit. Implies *-b*.

*-d*, *--delay* _SECONDS_
	The time between refreshes: 1 by default, and at least 0.05.

*--window* _SECONDS_
	Show the last _SECONDS_: 10 by default, at most 600. 0 shows the totals, as is the default
	for a recording.

## report

*--view* _VIEW_
	What to show; see *VIEWS*.

*--within* _REGEX_
	List the longest single calls of the functions whose names match, or if none does, whose
	labels or paths do. Implies *--view stalls*.

*--mode* _MODE_
	Print what *luajit -jp=*_MODE_ prints; see *MODES*.

*--sort* _COLUMN_
	Sort by this column, named as in CSV, such as self, total, children or name. In a tree, it
	sorts siblings.

*--limit* _ROWS_
	Rows of each table, in text and HTML. 0 shows all. JSON and CSV hold every row, except that
	by default they hold 50 stacks and 100 stalls.

*--min* _PERCENT_
	Leave smaller branches out of the tree (0.5 by default) and the flame graph (0.05).

*--per* _N_
	Give values for each operation, of a whole run of _N_ operations. Up to 2% of the samples
	may be lost, and the values are raised to include them.

*--no-collapse*
	Keep consecutive repeats in the tree of a DTrace trace.

*--fail-if* _RULE_
	Exit with status 3 if a share is past a percentage; see *RULES*. May be repeated.

## diff

*--per* _N_[,_M_]
	Give the cost of each operation. The first recording did _N_, and the second _M_, or also _N_.

*--fail-if* _RULE_
	Exit with status 3 if a cost grew by over a percentage and beyond noise; see *RULES*. May be
	repeated.

## record

*--rotate* _SECONDS_
	Start a new, time-stamped file this often.

*--keep* _N_
	With *--rotate*, delete all but the last _N_ files.

## dump

*--coroutines*
	Add every suspended coroutine and fiber, grouped by stack, with the names of Tarantool's
	fibers. *dump* also takes *--backend*.

## heap

*--since* _FILE_
	Compare with the JSON of an earlier census, to find a leak. *heap* also takes *--format*
	text|json, and *--limit* for the number of holders in text.

## perf map

*--precise*
	Fit the ranges to events that have no skid, such as page faults and *cycles:P*.

## probe

*--list*
	Print what the module has been taught.

*--clear*
	Make the module forget it.

## serve

*--listen* _ADDR_
	_PORT_, _HOST_:_PORT_ or [_HOST_]:_PORT_. The default is 127.0.0.1:9779. A port alone means
	loopback, and port 0 a free one. Any other address than loopback needs *--token-file* or
	*--open*. By default root is shown every process, and any other local user only those which
	that user could profile.

*--allow-user* _USERS_, *--allow-group* _GROUPS_
	Show every process to these local users, or to the members of these groups. Each takes names
	or numbers, with commas between them, and may be repeated.

*--token-file* _FILE_
	Show every process to a client that sends the file's one word in the header *Authorization:
	Bearer* _TOKEN_. Beyond loopback, no other client is answered.

*--open*
	Show every process to anyone who can connect.

# VIEWS

*summary*
	States, zones, the top functions and lines, and at most three findings. The default. Findings
	need 50 CPU samples. The compiler's alarms come first, and then, by share: code that is not
	compiled for one known reason (from 10%), other interpreted code (30%), the collector (20%),
	waiting inside a call (20%) and the host (50%). For nginx or Tarantool that is in Lua for under
	10% of the time, a finding points to *--event latency*. A profile of latency opens with the
	number in flight and the waits, and has no such findings.

*latency*
	The mean number of requests in flight, and where they wait: by call, and by the line that led
	to it, outside libraries such as _resty.http_. Timers are listed apart. Implies *--event latency*.

*threads*
	The time of each thread, under the last name that it was seen with.

*fibers*
	The time of Tarantool's fibers, by name. More than 32 names that differ only in their numbers
	are one row, such as _request-{id}_.

*states*, *zones*, *routes*, *processes*
	The time in each. *routes* implies *--uri*.

*functions*, *lines*
	Self and total time of each. A line has the time of the builtins and C functions that it calls,
	which are named beside it.

*callers*, *callees*
	Each function, or each that *--focus* names, with its callers or with what it calls.

*tree*
	The call tree, from the root down.

*stacks*
	Distinct stacks, busiest first, with a running sum.

*timeline*
	State shares and heap size over time, in up to 30 steps.

*stalls*
	The longest stretches that a thread spent in Lua on one request, without returning to its
	host. A loop that never returns is cut where it waits between rounds. Each row says how it
	differs from a usual one, and the median, p90 and p99 follow where the samples support them.
	With *--within* the rows are calls: one ends where it yields, and includes its recursive
	calls. With *--event latency* they are requests or calls, with all their waits. Implies
	*--wall -F 997*. A filter picks the rows that hold a matching sample, and leaves their length
	alone.

*jit*
	Hot code that is not compiled and why, aborts by place and reason, traces by time, and the
	compiler's health. Advice comes with the share of the time that is at stake. A VM that keeps
	flushing its traces, or that cannot allocate machine code, is called out.

*flow*, *times*
	The calls of a DTrace trace in order, and its counts and times.

# MODES

A _MODE_ is a string of these letters. Their order matters, as in LuaJIT: *vf* lists functions under
each state, and *fv* states under each function.

*f*, *F*, *l*
	Show function names (the default), file:function, or file:line.

*3*, *-3*
	Show that many frames, callee first or caller first.

*s*
	Split after the first frame: callers under each function, or with *-s* callees.

*p*
	Show full paths.

*v*, *z*
	Show VM states, or zones.

*r*
	Show counts in place of percentages.

*a*, *A*
	Annotate excerpts of the source, or whole files. As on the screen, *~* marks a line of compiled
	code whose samples may belong to a line nearby. A file that cannot be read gets an ERROR line.

*G*
	Print folded stacks.

*m1*, *m0.5*
	Leave out rows under this percentage: 3 by default.

*i4*
	Sample a live target every 4 ms. *i10* gives the rate, and so the counts, of LuaJIT's default.

Unlike LuaJIT, vmtop allows a fraction in a threshold, never merges two functions of one name, shows
Host as a state of its own, keeps 256 frames under *G*, and rejects unknown letters. Name the output
file with *-o*, not after a comma. A sample with no line is shown at its function's first line. A
builtin or C function is a frame of its own, even in compiled code. Under *l*, *a* and *A* it is
instead named after the calling line, as in *(in find)*, unless *G* is given too.

# RULES

A _RULE_ compares a share of the filtered samples with a percentage, by *>*, *>=*, *<* or *<=*. Quote it,
or the shell takes it for a redirection. A zone or function that is nowhere in the profile gets a
warning.

A rule that cannot be judged makes the exit status 1, with the cause. That is so if lost samples, or
what incomplete ones lack, could put the share on either side of the limit, so a limit of 0 or 100
needs a profile that lacks nothing. It is also so with under 10 samples, and with under 100 unless
the share is more than three standard errors from the limit.

*G>20*, *I+J>=30*
	A state, or the sum of several.

*zone:physics>50*
	A zone, with those inside it.

*func:^encode$>10*
	Samples that have a matching function anywhere on their stack.

*self:^encode$>10*
	Samples in a matching function itself.

*waiting>5*
	Time off the CPU, under *--wall*; time suspended or blocked, under *--event latency*.

In *diff*, a rule is about growth: *func:^encode$>10* holds if that cost grew by over 10% and the
change is not noise. It takes *>* or *>=*, and the limit may be over 100. *total>10* is about all that
the filters keep. What is new has grown past any limit. A rule that matches nothing in either
recording makes the status 1, as do under 10 samples, and missing samples that could change the
verdict. If the runs are too short to catch growth of 20 points over the limit, a rule that passes
says so.

# KEYS

*?*, *h*, *F1*
	Help.

*0* to *9*
	Go to a tab. From 1 they are Top, Tree, Flame, Heap, Procs, JIT, Routes, Stalls, and More, which
	has every view of *report*; 0 is the timeline. On a running target, Routes and Stalls start
	what they need when first opened, and go on until vmtop ends.

*l*
	The Latency tab: the requests in flight and where they wait, with their routes or fibers. On a
	running target it starts a session of its own, as Stalls does.

*H*
	The threads, to narrow to one.

*Arrows*, *j*, *k*, *PgUp*, *PgDn*, *Home* or *g*, *End* or *G*
	Move. Left and Right fold a tree. In the flame graph, Home zooms right out. The mouse selects,
	sorts and scrolls too, and most terminals still select text with Shift held.

*Tab*, *Shift-Tab*
	The next pane, or the one before.

*Enter*, *Space*
	Open a function; narrow to a state, zone, process, thread, route or fiber; filter by a module;
	zoom the flame graph.

*Esc*, *Bksp*
	Clear the filter; go back; zoom out; stop narrowing.

*f*
	In the flame graph, open the function.

*c*
	On the Stalls tab, ask for a regex and list the longest calls of the functions that match,
	as *--within* does. *Esc* goes back to the stalls.

*/*, *\\*, *F3*, *F4*
	Filter rows by name.

*s*, *>*, *<*, *F6*
	Sort by the next column, or the one before.

*I*
	Invert the order.

*t*, *F5*
	Totals since the start, or the sliding window.

*+* or *=*, *-*
	A longer or shorter window, from 1 second to 10 minutes.

*[*, *]*
	Move the window back or forward by half its length. This pauses a live screen.

*p*, *Z*
	Pause the screen. Sampling goes on.

*r*
	Forget all samples so far.

*w*, *F2*, *W*
	Save all samples so far, unfiltered, as _vmtop-DATE-TIME.pb.gz_ in the current folder. *W* asks
	for another folder. On the Stalls and Latency tabs, they save that tab's samples.

*d*
	Name a folder with the source files, as *--source-dir* does.

*o*
	Show the launched program's last lines of output. They come up by themselves if it fails.

*Ctrl-L*
	Redraw.

*Ctrl-Z*
	Suspend.

*q*, *F10*, *Ctrl-C*
	Quit, ending a launched program.

# OVERHEAD

With *bpf* and *kmod*, each sample costs the target one timer interrupt and a bounded copy of its Lua
stack. The cost is in proportion to *-F*, and nil while the target sleeps. Naming and counting
happen in vmtop's own process. The target runs the same compiled code as without vmtop.

They also hold one of each Lua thread's four debug registers, for a watchpoint that counts trace
aborts and flushes at a capped rate. A launched command is stopped for some milliseconds as it
starts, so that it is watched from its first trace.

With *poll*, vmtop reads the target's memory from outside while it runs. The target is not
interrupted, but vmtop wakes for each sample, and competes with it where no CPU is spare.

*--native* also copies the top of the C stack at each sample, and vmtop unwinds it. *--wall* adds work
for threads that are waiting.

*--event alloc* and *--event calls* trap every allocation or call, which slows a loop that does
nothing else many times over. vmtop warns of it, and on a running process stops after 10 seconds unless *--duration* is
given. The kernel removes the uprobe when vmtop ends, even if it is killed. A command that vmtop
launches is also stopped for moments, so that nothing it does goes uncounted.

One of perf's events costs a short BPF program each time that it happens, and a stack for about 5,000
of them a second. A system call's tracepoint slows every call on the machine a little.

When vmtop falls behind, samples are dropped and counted as lost. The target never waits for it.

The measured figures and their method are in _performance.md_, in the manual.

# SIGNALS

SIGINT, SIGTERM and SIGHUP end a run in good order: vmtop writes its result and sends a launched
program SIGTERM. From a second after sampling has ended, SIGINT and SIGTERM kill vmtop. Under
*nohup*(1), SIGHUP is ignored. If the reader of *record* or *-b* has stalled, vmtop waits 2 seconds
for it, and then exits with status 1.

# EXIT STATUS

The first of these that applies:

*2*
	The command line is wrong.

*1*
	vmtop failed. The message gives the cause and the remedy.

*3*
	A *--fail-if* rule held.

_other_
	The launched program's own status.

*0*
	Success.

# ENVIRONMENT

*LUA_INIT*
	Under *--event calls*, a launched command gets this with *jit.off()* put before what it held.

*NO_COLOR*
	If set and not empty, there is no colour, and bars are drawn with the states' letters.

*TERM*, *LC_ALL*, *LC_CTYPE*, *LANG*
	The terminal and its character set. Outside UTF-8, vmtop draws in ASCII. The screen is laid
	out for 80x24 and up; on a smaller terminal, Tab brings a hidden pane into sight.

# EXAMPLES

Watch every worker of nginx, by plugin:

	sudo vmtop -p "$(cat /run/nginx.pid)" --group 'plugins/([^/]+)'

Record for a minute, then draw a flame graph:

	sudo vmtop record -p 4242 --duration 60++
vmtop report -o flame.svg

See a game's frames in time order, in Perfetto or speedscope:

	sudo vmtop report -p 4242 --wall -F 997 --format trace -o game.json

Fail a CI job if the collector takes over a fifth of a benchmark:

	vmtop report --fail-if 'G>20' -- luajit bench.lua

# SEE ALSO

*luajit*(1), *perf-record*(1), *top*(1)

The manual is installed in _share/doc/vmtop_, under _/usr_ or _/usr/local_.
