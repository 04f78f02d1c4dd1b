// SPDX-License-Identifier: MIT OR GPL-2.0-only

//go:build ignore

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

// The kernel lets only GPL-compatible programs read a task.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

// How far below its container's cgroup a task may be.
#define MAX_DEPTH 32
// How much time a CPU may keep to itself, so that readers seldom catch much in transit.
#define FLUSH_NS 10000000
#define NO_ZONE 0xffffffff

const volatile __u32 zone_count = 1;

struct totals {
	__u64 migrations;
	__u64 local_faults;
	__u64 remote_faults;
	__u64 migrated_pages;
	__u64 cpu_ns[1]; // The loader makes room for zone_count.
};

// Time that one CPU owes to one container. Keeping it here spares the totals'
// cache line, which all CPUs of a container share.
struct tab {
	__u64 owner; // The followed cgroup, or 0.
	// While the owner runs this is negative: what is owed, less the clock.
	// Being one word, it cannot be read half written.
	__s64 owed;
	__u64 leaf; // The cgroup of the last task other than idle.
};

// Only user space adds and removes entries. The key is a cgroup ID.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct totals));
} followed SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct tab);
} tabs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} cpu_zones SEC(".maps");

static __always_inline __u32 zone_of(__u32 cpu)
{
	__u32 *zone = bpf_map_lookup_elem(&cpu_zones, &cpu);
	return zone ? *zone : NO_ZONE;
}

// Finds the nearest followed cgroup at or above cgroup. The root is never followed.
static __always_inline struct totals *find_owner(struct cgroup *cgroup, __u64 *owner)
{
	for (int depth = 0; depth <= MAX_DEPTH; depth++) {
		struct cgroup_subsys_state *parent = cgroup->self.parent;
		if (!parent)
			break;
		*owner = cgroup->kn->id;
		struct totals *totals = bpf_map_lookup_elem(&followed, owner);
		if (totals)
			return totals;
		cgroup = parent->cgroup;
	}
	*owner = 0;
	return NULL;
}

static __always_inline void pay(__u64 owner, __u64 ns)
{
	struct totals *totals = bpf_map_lookup_elem(&followed, &owner);
	__u64 zone = zone_of(bpf_get_smp_processor_id());
	if (totals && zone < zone_count)
		__sync_fetch_and_add(&totals->cpu_ns[zone], ns);
}

// Notes that task has this CPU from now on.
static __always_inline void run(struct task_struct *task)
{
	__u32 zero = 0;
	volatile struct tab *tab = bpf_map_lookup_elem(&tabs, &zero);
	if (!tab)
		return;

	__u64 owner = 0, creditor = tab->owner;
	__s64 owed = tab->owed;
	if (task->pid) {
		struct cgroup *cgroup = task->cgroups->dfl_cgrp;
		__u64 leaf = cgroup->kn->id;
		if (leaf == creditor)
			owner = creditor;
		else
			find_owner(cgroup, &owner);
		tab->leaf = leaf;
	}
	// The clock is the dearest part, and is not needed if the same account stays open or shut.
	if (owed < 0 ? owner == creditor : !owner)
		return;

	__s64 now = bpf_ktime_get_ns();
	if (owed < 0)
		owed += now;
	if (owed > FLUSH_NS || (owner && owner != creditor)) {
		// In this order a reader may miss the time for a moment, but never sees it twice.
		tab->owed = 0;
		if (owed > 0)
			pay(creditor, owed);
		owed = 0;
	}
	if (owner) {
		tab->owner = owner;
		owed -= now;
	}
	tab->owed = owed;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(count_time, _Bool preempt, struct task_struct *prev, struct task_struct *next)
{
	run(next);
	return 0;
}

// User space runs this on a CPU whose task may never be switched again.
SEC("raw_tp")
int catch_up(void *ctx)
{
	run(bpf_get_current_task_btf());
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(count_migration, struct task_struct *task, int to)
{
	struct task_struct___before_5_16 *old = (void *)task;
	__u32 from = bpf_core_field_exists(old->cpu) ? old->cpu : task->thread_info.cpu;
	if (zone_of(from) == zone_of(to))
		return 0;

	__u64 owner;
	struct totals *totals = find_owner(task->cgroups->dfl_cgrp, &owner);
	if (totals)
		__sync_fetch_and_add(&totals->migrations, 1);
	return 0;
}

// Unlike mm_migrate_pages, this runs in the task that owns the pages, and its arguments have never changed.
SEC("fentry/task_numa_fault")
int BPF_PROG(count_fault, int last_cpupid, int node, int pages, int flags)
{
	__u64 owner;
	struct totals *totals = find_owner(bpf_get_current_task_btf()->cgroups->dfl_cgrp, &owner);
	if (!totals)
		return 0;
	if (flags & TNF_FAULT_LOCAL)
		__sync_fetch_and_add(&totals->local_faults, 1);
	else
		__sync_fetch_and_add(&totals->remote_faults, 1);
	if (flags & TNF_MIGRATED)
		__sync_fetch_and_add(&totals->migrated_pages, pages);
	return 0;
}
