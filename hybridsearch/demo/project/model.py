from sklearn.neighbors import KNeighborsClassifier

NEIGHBORS = 70  # tune: 1..90
WEIGHTS = "uniform"  # tune: "uniform", "distance"
POWER = 2.0  # tune: 1.0..4.0


def predict(X_train, y_train, X_test):
    model = KNeighborsClassifier(n_neighbors=NEIGHBORS, weights=WEIGHTS, p=POWER)
    model.fit(X_train, y_train)
    return model.predict(X_test)
