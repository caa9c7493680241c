"""Which node suits a pod, judged by learned usage."""
