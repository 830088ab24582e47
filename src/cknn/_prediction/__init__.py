"""From a query's neighbours to its prediction. Nothing here knows how neighbours are found."""
