SELECT coord_store.install();
