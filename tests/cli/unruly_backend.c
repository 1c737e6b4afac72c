/* floor_bw in f32, which misbehaves as its device says when x has certain lengths. */

#include <opsweep/backend.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef INTERFACE
#define INTERFACE OPSWEEP_INTERFACE_VERSION
#endif

static char habit[64];

static int is(const char* name) { return strcmp(habit, name) == 0; }

static void hang(void) {
  for (;;) pause();
}

static void close_device(void) {
  if (is("clinging")) hang();
  fclose(fopen("closed", "w"));
}

static int open_backend(const char* device, char* message) {
  snprintf(habit, sizeof habit, "%s", device);
  if (is("closed")) {
    snprintf(message, OPSWEEP_MESSAGE_BYTES, "no such card");
    return OPSWEEP_ERROR;
  }
  if (is("dead")) abort();
  if (is("tidy") || is("clinging")) atexit(close_device);
  printf("{\"opened\": true}\n");
  return OPSWEEP_OK;
}

/* Leaves a child behind too, and both their numbers in a file. */
static void hang_with_child(void) {
  const pid_t child = fork();
  if (child == 0) hang();
  FILE* file = fopen("pids.tmp", "w");
  fprintf(file, "%d %d\n", getpid(), child);
  fclose(file);
  rename("pids.tmp", "pids");
  hang();
}

static int run(const OpsweepCall* call, char* message) {
  const OpsweepTensor* dx = call->outputs[0];
  const int64_t size = dx->size;
  (void)message;
  printf("working on %d \x1b[31m\xff\n", (int)size);
  if (is("flaky") && size % 10 == 3) raise(SIGSEGV);
  if (is("flaky") && size % 100 == 7) hang();
  static int calls = 0;
  if (is("leaky") && ++calls > 3) return OPSWEEP_OUT_OF_MEMORY;
  if (is("slow")) usleep(5000);
  if (size == 2) {
    if (is("abort")) abort();
    if (is("exit")) exit(0);
    if (is("kill")) raise(SIGKILL);
    if (is("hang")) hang_with_child();
    if (is("orphan") && fork() == 0) hang();
    if (is("orphan")) abort();
    for (int line = 0; is("flood") && line < 200000; ++line) puts("more");
  }
  if (is("scratch") || is("dirty")) {
    float* volatile scratch = malloc((size_t)size * sizeof(float));
    if (is("scratch")) memset(scratch, 0, (size_t)(size + (size == 2)) * sizeof(float));
    memcpy(dx->dl->data, scratch, (size_t)size * sizeof(float));
    free(scratch);
    return OPSWEEP_OK;
  }
  memset(dx->dl->data, 0, (size_t)size * sizeof(float));
  return OPSWEEP_OK;
}

const OpsweepBackend* opsweep_backend(void) {
  static const OpsweepBackend backend = {.interface_version = INTERFACE,
                                         .struct_size = sizeof(OpsweepBackend),
                                         .name = "unruly",
                                         .version = "3.1",
                                         .open = open_backend,
                                         .run = run};
  return &backend;
}
