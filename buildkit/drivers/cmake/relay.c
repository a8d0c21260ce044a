// The command that Ninja runs for every step: it asks the driver to do step argv[1], and exits with
// the answer. The driver already holds the digests, so no step pays for starting Python.

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct sockaddr_un address = {AF_UNIX, "socket"};
  char failed = 1;
  int driver = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (argc != 2 || connect(driver, (struct sockaddr*)&address, sizeof address) != 0 ||
      write(driver, argv[1], strlen(argv[1])) < 0 || read(driver, &failed, 1) != 1) {
    return 2;
  }
  return failed;
}
