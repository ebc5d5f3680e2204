/* How many CPUs this process may keep busy. */
#ifndef PC_CPUS_H
#define PC_CPUS_H

/* The smaller of the affinity mask's size and the cgroup quota; at least 1. */
int pc_usable_cpus(void);

/* The tightest CPU quota, rounded up, of the cgroups (v1 or v2) that the file `membership` lists and
 * of their ancestors, with the hierarchies mounted under `root`. INT_MAX when there is none. */
int pc_cgroup_cpus(const char *membership, const char *root);

#endif
