"""BLAS is on one thread inside `one_thread`, and as it was afterwards, whatever threads overlap."""

import subprocess
import sys

# In a process of its own, so that BLAS has several threads when asktell first looks.
OVERLAPPING = """
import sys, threading, numpy, threadpoolctl
from asktell.threads import one_thread

def counts():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info()}

@one_thread
def hold(entered, leave):
    entered.set()
    leave.wait()

for library in threadpoolctl.ThreadpoolController().lib_controllers:
    starter = threading.Thread(target=library.set_num_threads, args=[3])
    starter.start()  # a thread that lives on would keep the others from changing the setting
    starter.join()
if counts() != {3}:
    sys.exit()  # a BLAS with a setting for each thread, or with none
events = [(threading.Event(), threading.Event()) for _ in range(2)]
threads = [threading.Thread(target=hold, args=pair, daemon=True) for pair in events]
for thread, (entered, _) in zip(threads, events):
    thread.start()
    entered.wait()
assert counts() == {1}
for thread, (_, leave) in zip(threads, events):  # the first in is the first out
    leave.set()
    thread.join()
assert counts() == {3}
assert one_thread(one_thread(counts))() == {1}
assert counts() == {3}
"""


def test_overlapping_threads_restore_blas():
    done = subprocess.run([sys.executable, "-c", OVERLAPPING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
