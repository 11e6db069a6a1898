"""The classes that saved files may hold, by the names that the files use."""

CLASSES: dict[str, type] = {}


def storable[T](cls: type[T]) -> type[T]:
    """Let `save` and `load` handle a dataclass. `pytree` does this for its own."""
    name = class_name(cls)
    if (other := CLASSES.get(name, cls).__module__) != cls.__module__:
        raise TypeError(f"saved files could not tell {cls} from its namesake in {other}")
    CLASSES[name] = cls
    return cls


def class_name(cls: type) -> str:
    """Ours leave out their module, so that they can move without breaking saved files."""
    is_ours = cls.__module__.partition(".")[0] == "jaxuq"
    return f"{'jaxuq' if is_ours else cls.__module__}.{cls.__qualname__}"
