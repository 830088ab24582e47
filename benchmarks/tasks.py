"""Each task as one call on a library with scikit-learn's interface, from raw arrays to answer."""


def predict(library, job, **settings):
    model = library.KNeighborsClassifier(job.k, **settings).fit(job.X, job.y)
    return model, model.predict(job.queries)


def predict_proba(library, job, **settings):
    model = library.KNeighborsClassifier(job.k, **settings).fit(job.X, job.y)
    return model, model.predict_proba(job.queries)


def regress(library, job, **settings):
    model = library.KNeighborsRegressor(job.k, **settings).fit(job.X, job.y)
    return model, model.predict(job.queries)


def search(library, job, **settings):
    model = library.NearestNeighbors(n_neighbors=job.k, **settings).fit(job.X)
    return model, model.kneighbors(job.queries)


def radius(library, job, **settings):
    model = library.NearestNeighbors(radius=job.radius, **settings).fit(job.X)
    return model, model.radius_neighbors(job.queries)


def within(library, job, **settings):
    """A radius search for row numbers alone."""
    model = library.NearestNeighbors(radius=job.radius, **settings).fit(job.X)
    return model, (None, model.radius_neighbors(job.queries, return_distance=False))


def graph(library, job, **settings):
    model = library.NearestNeighbors(n_neighbors=job.k, **settings).fit(job.X)
    return model, model.kneighbors_graph(mode="distance")


TASKS = {
    task.__name__: task for task in (predict, predict_proba, regress, search, radius, within, graph)
}


def perform(library, job, **settings):
    """The fitted model and its answer."""
    return TASKS[job.task](library, job, **job.parameters, **settings)
