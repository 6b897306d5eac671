repo:
  namespace: coll_gpu
