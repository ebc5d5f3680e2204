/* Linux's CPU quotas. */
#ifndef PC_CGROUP_H
#define PC_CGROUP_H

/* The tightest CPU quota, rounded up, of the cgroups (v1 or v2) that the file `membership` lists and
 * of their ancestors, with the hierarchies mounted under `root`. INT_MAX when there is none. */
int pc_cgroup_cpus(const char *membership, const char *root);

#endif
