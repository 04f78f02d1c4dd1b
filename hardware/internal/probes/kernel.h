// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The few kernel types that the probes use. The loader finds each field by
// name in the running kernel's BTF, so order and omissions do not matter.
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef int __s32;
typedef unsigned int __u32, __be32, __wsum;
typedef long long __s64;
typedef unsigned long long __u64;

enum { BPF_MAP_TYPE_HASH = 1, BPF_MAP_TYPE_ARRAY = 2, BPF_MAP_TYPE_PERCPU_ARRAY = 6 };

// From include/linux/sched/numa_balancing.h. BTF does not carry macros.
#define TNF_MIGRATED 0x01
#define TNF_FAULT_LOCAL 0x08

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct thread_info {
	__u32 cpu;
};

struct task_struct {
	struct thread_info thread_info;
	int pid;
	struct css_set *cgroups;
};

struct task_struct___before_5_16 {
	unsigned int cpu;
};

#pragma clang attribute pop
